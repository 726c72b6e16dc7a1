/* For schedulers that place a job only once its node is up, in a cycle that a new node does not set
 * off. The module asks for that cycle, and works out afterwards which jobs had waited for it. */
#pragma once

#include "hub/hub.h"

extern const struct hub_module cycle_module;
