#include "report/settings.h"

#include "report/fleet.h"

static const struct config_key keys[] = {
    CONFIG_KEY(struct report_settings, price, NULL, config_lines),
    CONFIG_KEY(struct report_settings, currency, "USD", config_name),
    {0},
};

const struct config_section report_section = {"report", keys, sizeof(struct report_settings)};

int report_settings_read(struct config *config, struct report_settings *ret, struct error *err)
{
    int r = config_read(config, &report_section, NULL, ret, err);
    if (r < 0)
        return r;
    STRV_FOREACH(line, &ret->price)
        if (price_check(line, err) < 0)
            return config_blame(config, "report", NULL, "price", err);
    return 0;
}
