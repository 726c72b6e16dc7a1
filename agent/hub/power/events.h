/* What the power modules tell the rest of the hub. */
#pragma once

#include "hub/power/request.h"
#include "proto/event.h"

/* The event that stands for a call, about one node. */
struct event power_call_event(enum power_verb verb, const char *node, int64_t at_usec);

/* The data of a power_failed event. */
json_t *power_failure_data(const char *class, const char *reason, bool final);

/* Appends to one of the lists in what `muster status` gets. Takes over item, which may be NULL. */
void power_status_add(json_t *status, const char *list, json_t *item);
