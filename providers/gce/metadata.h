/* GCE as its VMs see it. */
#pragma once

#include "core/cloud.h"

extern const struct cloud gce_cloud;
