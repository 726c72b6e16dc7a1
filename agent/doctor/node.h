#pragma once

#include "api/doctor.h"
#include "node/settings.h"

/* The metadata server, the hubs, and what the agent starts. */
void examine_node(struct doctor *doctor, const struct node_settings *settings);
