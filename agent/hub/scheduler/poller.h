/* Asks the scheduler what the model wants to know, and tells the model the answers. */
#pragma once

#include "hub/hub.h"
#include "hub/policy/decisions.h"

/* ended is called from the loop after each poll, well or not. */
struct poller *poller_new(struct hub *hub, void (*ended)(struct hub *hub, enum poll_kind kind));
void poller_free(struct poller *poller);

/* Starts the polls that are wanted and due. */
void poller_run(struct poller *poller, struct decisions *decisions);

void poller_describe_problems(const struct poller *poller, json_t *status);
