/* Turns a failed boot or a preemption from minutes into seconds: takes the node out with the real
 * reason, powers it down, and gives it back once it is off. docs/recovery.md is the user's view. */
#pragma once

#include "hub/hub.h"

extern const struct hub_module recovery_module;
