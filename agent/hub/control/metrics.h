/* Prometheus metrics, on the address that [metrics] listen names. */
#pragma once

#include "hub/hub.h"

extern const struct hub_module metrics_module;
extern const struct config_section metrics_section;
