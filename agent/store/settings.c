#include "store/settings.h"

/* A bare "30" would be seconds, and would wipe out the history. */
static int parse_retention(const struct config_value *value, struct error *err)
{
    int64_t *usec = value->field;
    if (strcaseeq(value->text, "forever")) {
        *usec = 0;
        return 0;
    }
    int r = text_to_duration(value->text, usec, err);
    if (r >= 0 && *usec < USEC_PER_DAY)
        return error_set(err, -EINVAL, "'%s' is less than a day; write it like 90d, or forever",
                         value->text);
    return r;
}

static const struct config_key keys[] = {
    {"retention", "400d", parse_retention, offsetof(struct store_settings, retention_usec), NULL},
    {0},
};

const struct config_section store_section = {"store", keys, sizeof(struct store_settings)};
