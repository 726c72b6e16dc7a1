#include "report/settings.h"

#include "report/fleet.h"

static int parse_price(const struct config_value *value, struct error *err)
{
    int r = price_check(value->text, err);
    return r < 0 ? r : config_lines(value, err);
}

static const struct config_key keys[] = {
    CONFIG_KEY(struct report_settings, price, NULL, parse_price),
    CONFIG_KEY(struct report_settings, currency, "USD", config_name),
    {0},
};

const struct config_section report_section = {"report", keys, sizeof(struct report_settings)};
