/* Gives every line a place on one clock, though logs leave out the zone, the year or the date.
 * Times with no zone are in this process's zone, unless the logs themselves name another. */
#pragma once

#include "analyze/stamp.h"

#define CALENDAR_SHIFTS 16

/* What all files share. Set now_usec and zone_given; the rest starts zeroed. */
struct calendar {
    int64_t now_usec;
    bool zone_given;

    int64_t anchor_usec;  /* a time near those that lack a year or a date; 0 for none yet */
    bool dated, has_year; /* whether any line had one */
    bool year_assumed;

    unsigned zones_told; /* 0, 1, or 2 for any more */
    int64_t told_at_usec, told_offset_usec;
    bool zone_adopted;

    /* Changes of the clocks that the logs show and the zone does not have. */
    struct {
        int64_t at_usec, by_usec;
    } shifts[CALENDAR_SHIFTS];
    size_t shift_count;
};

/* One file's way through time. Zeroed at its start. */
struct file_clock {
    int64_t last_local_usec, last_usec;
    bool zone_told, own_zone;
    int64_t told_at_usec, offset_usec;
    int64_t yearless_day, years_usec; /* the last such day, and what its year added to it */
    bool cached;
    int64_t cached_hour, cached_offset_usec;
    size_t cached_shifts;
};

/* First, from the beginning of every file: */
void calendar_observe(struct calendar *calendar, const struct stamp *stamp);
void calendar_tell(struct calendar *calendar, struct file_clock *clock, const struct stamp *stamp,
                   int64_t utc_usec, int64_t offset_usec);

/* Then once. It may set TZ, so that times are also shown as the logs have them. */
void calendar_settle(struct calendar *calendar);

/* Then for each line, in its file's order: make the stamp local or zoned, and then UTC. */
void calendar_complete(struct calendar *calendar, struct file_clock *clock, struct stamp *stamp);
int64_t calendar_place(const struct calendar *calendar, struct file_clock *clock,
                       const struct stamp *stamp);

/* Sets TZ to a name such as Europe/Berlin, or an offset such as +01:00. false if it is neither. */
bool calendar_set_zone(const char *zone);
