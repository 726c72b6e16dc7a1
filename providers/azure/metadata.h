/* Azure as its VMs see it. */
#pragma once

#include "core/cloud.h"

extern const struct cloud azure_cloud;
