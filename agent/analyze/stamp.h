/* The times that logs write, each with what it leaves out. */
#pragma once

#include "base/base.h"

enum stamp_form {
    STAMP_NONE,
    STAMP_UPTIME,  /* since some boot */
    STAMP_NO_DATE, /* since midnight */
    STAMP_NO_YEAR, /* a local time, as if in STAMP_YEAR */
    STAMP_LOCAL,   /* a local time, counted as if it were UTC */
    STAMP_ZONED,   /* UTC */
};

/* A leap year, so that every day has a place in it. */
#define STAMP_YEAR 2000

struct stamp {
    int64_t usec;
    uint8_t form;
    bool precise;
};

/* Reads a time, bare or in brackets, of which the first may be lost. Returns what follows it, or
 * NULL. */
const char *stamp_parse(const char *text, struct stamp *ret);

/* The same day and time as a STAMP_NO_YEAR one, in the year that brings it nearest to another. */
int64_t stamp_nearest_year(int64_t usec, int64_t near_usec);

/* The multiple of step that is nearest to usec. */
int64_t stamp_round(int64_t usec, int64_t step_usec);

/* Zones differ by multiples of this. */
#define ZONE_STEP_USEC (15 * USEC_PER_MINUTE)
