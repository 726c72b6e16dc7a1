/* Times as sacct prints them, and as spreadsheets write them back. */
#pragma once

#include "analyze/calendar.h"

enum date_order { ORDER_UNKNOWN, ORDER_DAY_FIRST, ORDER_MONTH_FIRST };

/* One file's. Zeroed, times without a zone are UTC. */
struct dates {
    enum date_order order; /* of 03/02/2026; the first date that allows only one settles it */
    bool local;            /* times without a zone are in this process's */
    struct file_clock clock;
};

enum date_result {
    DATE_READ,
    DATE_UNSET,     /* Unknown, None and the like */
    DATE_AMBIGUOUS, /* until the order is known */
    DATE_BAD,
};

enum date_result date_parse(struct dates *dates, const char *text, int64_t *ret_seconds);

/* "1-02:03:04", "02:03:04", "03:04" or seconds. */
bool elapsed_parse(const char *text, int64_t *ret_seconds);
