#include "config/warm.h"

#include <ctype.h>

#include "base/hostlist.h"

#define ALL_DAYS 0x7fU
#define BUDGET_LIMIT 10
#define BOOT_LIMIT_USEC USEC_PER_HOUR

/* Each of these moves past what it has read, and gives -1 if the text has none there. */
static int read_day(const char **at)
{
    static const char *const days[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday"};
    size_t length = 0;
    while (isalpha((unsigned char)(*at)[length]))
        length++;
    for (int day = 0; day < 7 && length >= 3; day++) {
        if (strncasecmp(*at, days[day], length) == 0) {
            *at += length;
            return day;
        }
    }
    return -1;
}

static int read_minute(const char **at)
{
    const char *text = *at;
    size_t digits = strspn(text, "0123456789");
    if (digits < 1 || digits > 2 || text[digits] != ':' ||
        strspn(text + digits + 1, "0123456789") != 2)
        return -1;
    long hour = strtol(text, NULL, 10), minute = strtol(text + digits + 1, NULL, 10);
    *at += digits + 3;
    return minute < 60 && hour * 60 + minute <= MINUTES_PER_DAY ? (int)(hour * 60 + minute) : -1;
}

static bool read_dash(const char **at)
{
    const char *dash = *at + strspn(*at, " \t");
    if (*dash != '-')
        return false;
    *at = dash + 1 + strspn(dash + 1, " \t");
    return true;
}

static void add_span(struct hours *hours, unsigned days, int from, int to)
{
    for (int day = 0; day < 7; day++) {
        for (int minute = from; days & 1U << day && minute < to; minute++) {
            int bit = (day * MINUTES_PER_DAY + minute) % MINUTES_PER_WEEK;
            hours->bits[bit / 8] |= 1U << bit % 8;
        }
    }
}

static bool read_hours(const char *at, struct hours *hours)
{
    unsigned days = 0;
    bool timed = false; /* whether those days have been given a time */
    for (; *(at += strspn(at, " \t,"));) {
        int first = read_day(&at);
        if (first >= 0) {
            int last = read_dash(&at) ? read_day(&at) : first;
            if (last < 0)
                return false;
            days = (timed ? 0 : days) | 1U << last;
            for (; first != last; first = (first + 1) % 7)
                days |= 1U << first;
            timed = false;
            continue;
        }
        int from = read_minute(&at), to = from >= 0 && read_dash(&at) ? read_minute(&at) : -1;
        if (to < 0 || from == to || from == MINUTES_PER_DAY)
            return false;
        add_span(hours, days ?: ALL_DAYS, from, to > from ? to : to + MINUTES_PER_DAY);
        timed = true;
    }
    if (!timed)
        add_span(hours, days, 0, MINUTES_PER_DAY);
    return days || timed;
}

int hours_parse(const char *text, struct hours *ret, struct error *err)
{
    *ret = (struct hours){0};
    if (read_hours(strcaseeq(text, "always") ? "Mon-Sun" : text, ret))
        return 0;
    return error_set(err, -EINVAL,
                     "found '%s'; write days, times or both, like Mon-Fri 08:00-18:00, Sat "
                     "10:00-14:00; or always",
                     text);
}

bool hours_include(const struct hours *hours, int64_t local_usec)
{
    /* 1970 began on a Thursday. */
    int64_t bit = (MAX(local_usec, 0) / USEC_PER_MINUTE + INT64_C(3) * MINUTES_PER_DAY) %
                  (int64_t)MINUTES_PER_WEEK;
    return hours->bits[bit / 8] & 1U << bit % 8;
}

static int parse_hours(const struct config_value *value, struct error *err)
{
    return hours_parse(value->text, value->field, err);
}

static int parse_budget(const struct config_value *value, struct error *err)
{
    double *budget = value->field;
    if (strcaseeq(value->text, "off"))
        *budget = BUDGET_OFF;
    else if (text_to_share(value->text, BUDGET_LIMIT, budget, NULL) < 0)
        return error_set(err, -EINVAL,
                         "found '%s'; give a percentage from 0%% to %d%%, like 1.5%%, or off",
                         value->text, 100 * BUDGET_LIMIT);
    return 0;
}

static int parse_nodes(const struct config_value *value, struct error *err)
{
    struct strv names = {0};
    int r = hostlist_expand(value->text, &names, err);
    config_keep_list(value, &names);
    return r;
}

static const struct config_key keys[] = {
    CONFIG_KEY(struct pool_settings, nodes, NULL, parse_nodes),
    CONFIG_KEY(struct pool_settings, budget, "0%", parse_budget),
    CONFIG_KEY(struct pool_settings, spare, "0", config_unsigned),
    CONFIG_KEY(struct pool_settings, hours, "always", parse_hours),
    CONFIG_KEY(struct pool_settings, max_spare, "16", config_unsigned),
    CONFIG_KEY(struct pool_settings, ahead, "yes", config_bool),
    CONFIG_TIMEOUT(struct pool_settings, boot, "2m"),
    {0},
};

const struct config_section warm_section = {"warm", keys, sizeof(struct pool_settings)};

int pool_settings_read(const struct config *config, const char *name, struct pool_settings *ret,
                       struct error *err)
{
    int r = config_read(config, &warm_section, name, ret, err);
    if (r < 0)
        return r;
    if (!ret->nodes.count || ret->nodes.count > HOSTLIST_LIMIT)
        return config_error(config, "warm", name, "nodes", err,
                            "[warm %s] has %zu nodes; give it 1 to %d, like nodes = cpu[001-200]",
                            name, ret->nodes.count, HOSTLIST_LIMIT);
    if (ret->spare > ret->max_spare)
        return config_error(config, "warm", name, "spare", err,
                            "spare = %u is more than max_spare, which is %u; raise max_spare",
                            ret->spare, ret->max_spare);
    if (ret->boot_usec < USEC_PER_SEC || ret->boot_usec > BOOT_LIMIT_USEC)
        return config_error(config, "warm", name, "boot", err, "boot is %s; give from 1s to 1h",
                            FORMAT_DURATION(ret->boot_usec));
    return 0;
}
