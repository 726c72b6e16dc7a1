/* The [report] section. */
#pragma once

#include "config/config.h"

struct report_settings {
    struct strv price;
    const char *currency;
};

extern const struct config_section report_section;

int report_settings_read(struct config *config, struct report_settings *ret, struct error *err);
