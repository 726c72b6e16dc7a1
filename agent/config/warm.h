/* The [warm NAME] sections. */
#pragma once

#include "config/config.h"

#define MINUTES_PER_DAY (24 * 60)
#define MINUTES_PER_WEEK (7 * MINUTES_PER_DAY)
#define BUDGET_OFF (-1.0)

/* A bit for each minute of the week, from Monday 00:00. */
struct hours {
    uint8_t bits[MINUTES_PER_WEEK / 8];
};

struct pool_settings {
    struct strv nodes;
    double budget; /* a share of busy node time, or BUDGET_OFF */
    unsigned spare, max_spare;
    struct hours hours;
    bool ahead;
    int64_t boot_usec;
};

extern const struct config_section warm_section;

/* Reads [warm NAME], and checks its keys against each other. */
int pool_settings_read(const struct config *config, const char *name, struct pool_settings *ret,
                       struct error *err);

/* "always", or the likes of "Mon-Fri 08:00-18:00, Sat 22:00-02:00". */
int hours_parse(const char *text, struct hours *ret, struct error *err);

/* The time counts from 1970-01-01 00:00 on the local clock. */
bool hours_include(const struct hours *hours, int64_t local_usec);
