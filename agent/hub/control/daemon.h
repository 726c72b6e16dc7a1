/* Puts the hub's parts together, and runs its step. */
#pragma once

#include "hub/hub.h"

/* modules ends with NULL. -EINVAL is bad configuration. */
int hub_new(sd_event *loop, struct config *config, const struct scheduler *scheduler,
            const struct hub_module *const *modules, struct hub **ret, struct error *err);
void hub_free(struct hub *hub);
DEFINE_CLEANUP(struct hub *, hub_free)
