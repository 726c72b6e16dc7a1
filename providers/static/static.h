/* A machine with no metadata server. It goes by its host name, and nothing is asked of a cloud. */
#pragma once

#include "core/cloud.h"

extern const struct cloud static_cloud;
