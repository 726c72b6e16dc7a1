/* The hub's side of provider = exec: it records what the site's programs were asked, and turns a
 * resume program that failed into power_failed events. */
#pragma once

#include "hub/hub.h"

extern const struct hub_module power_programs_module;
