/* With [hub] set_address, gives the scheduler the address from which each boot registered. */
#pragma once

#include "hub/hub.h"

extern const struct hub_module address_module;
