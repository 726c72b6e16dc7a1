/* What events, an agent's or the hub's own, mean for the model. */
#pragma once

#include "hub/model/node.h"

/* restored: it comes from the store, and was first heard before the hub restarted. Returns
 * whether the policies may have something new to decide. */
bool model_hear(struct model *model, const struct event *event, bool restored, struct moment now);
