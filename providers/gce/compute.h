/* The power provider for Google Compute Engine. */
#pragma once

#include "api/power.h"

extern const struct power_provider gce_power_provider;
