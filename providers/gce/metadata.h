/* GCE as its VMs see it. */
#pragma once

#include "api/cloud.h"

extern const struct cloud gce_cloud;
