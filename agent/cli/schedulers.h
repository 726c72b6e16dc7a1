/* The schedulers that the hub can serve. */
#pragma once

#include "api/scheduler.h"

/* The one that [cluster] scheduler names. */
int schedulers_find(struct config *config, const struct scheduler **ret, struct error *err);
