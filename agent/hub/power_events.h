/* What the power modules tell the rest of the hub. */
#pragma once

#include "hub/hub.h"
#include "hub/power_request.h"

/* Emits the event that stands for this call, about one node. */
void power_announce(struct hub *hub, enum power_verb verb, const char *node, int64_t at_usec);

/* The data of a power_failed event. */
json_t *power_failure_data(const char *class, const char *reason, bool final);

/* Appends to one of the lists in what `muster status` gets. Takes over item. */
void power_status_add(json_t *status, const char *list, json_t *item);
