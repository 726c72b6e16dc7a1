/* The [store] section. */
#pragma once

#include "config/config.h"

struct store_settings {
    int64_t retention_usec; /* 0 keeps everything */
};

extern const struct config_section store_section;
