/* A machine with no metadata server. It goes by its host name, and nothing is asked of a cloud. */
#pragma once

#include "api/cloud.h"

extern const struct cloud static_cloud;
