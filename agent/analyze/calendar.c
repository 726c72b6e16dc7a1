#include "analyze/calendar.h"

#include <time.h>

/* Noon on 15 January 2001: no zone changes its clocks near it. */
#define UNDATED_USEC (INT64_C(979560000) * USEC_PER_SEC)
#define HALF_YEAR_USEC (182 * USEC_PER_DAY)
/* A quiet spell that skips an hour is taken for a change of the clocks if this is all it leaves. */
#define QUIET_LIMIT_USEC (10 * USEC_PER_MINUTE)

/* The weeks in whose Sunday night North America, Europe, Australia or New Zealand change clocks. */
static const struct change_week {
    int month, first_day;
    bool forward;
} change_weeks[] = {
    {3, 8, true},    {3, 25, true},  {9, 24, true}, {10, 1, true},
    {10, 25, false}, {11, 1, false}, {4, 1, false},
};

static int64_t zone_offset(int64_t utc_usec)
{
    struct tm local;
    localtime_r(&(time_t){utc_usec / USEC_PER_SEC}, &local);
    return local.tm_gmtoff * USEC_PER_SEC;
}

static int64_t offset_at(const struct calendar *calendar, const struct file_clock *clock,
                         int64_t utc_usec)
{
    if (clock->own_zone)
        return clock->offset_usec;
    int64_t offset = zone_offset(utc_usec);
    for (size_t i = 0; i < calendar->shift_count; i++)
        offset += utc_usec >= calendar->shifts[i].at_usec ? calendar->shifts[i].by_usec : 0;
    return offset;
}

static void set_offset(int64_t offset_usec)
{
    int minutes = (int)(llabs(offset_usec) / USEC_PER_MINUTE);
    char zone[64];
    snprintf(zone, sizeof zone, "<%c%02d%02d>%c%d:%02d", offset_usec < 0 ? '-' : '+', minutes / 60,
             minutes % 60, offset_usec < 0 ? '+' : '-', minutes / 60, minutes % 60);
    setenv("TZ", zone, 1);
    tzset();
}

bool calendar_set_zone(const char *zone)
{
    struct tm parsed = {0};
    const char *end = strptime(strcaseeq(zone, "UTC") ? "Z" : zone, "%z", &parsed);
    if (end && !*end) {
        set_offset(parsed.tm_gmtoff * USEC_PER_SEC);
        return true;
    }
    CLEANUP(freep) char *path = xasprintf("%s/%s", getenv("TZDIR") ?: "/usr/share/zoneinfo", zone);
    CLEANUP(fclosep) FILE *file = fopen(path, "re");
    char magic[4];
    if (!file || fread(magic, sizeof magic, 1, file) != 1 || memcmp(magic, "TZif", 4) != 0)
        return false;
    setenv("TZ", zone, 1);
    tzset();
    return true;
}

void calendar_observe(struct calendar *calendar, const struct stamp *stamp)
{
    if (stamp->form >= STAMP_LOCAL && !calendar->has_year) {
        calendar->anchor_usec = stamp->usec;
        calendar->has_year = true;
    } else if (stamp->form == STAMP_NO_YEAR && !calendar->anchor_usec) {
        /* The last year in which that day is not still to come. */
        int64_t near = calendar->now_usec + USEC_PER_DAY - HALF_YEAR_USEC;
        calendar->anchor_usec = stamp_nearest_year(stamp->usec, near);
    }
    calendar->dated |= stamp->form >= STAMP_NO_YEAR;
}

void calendar_tell(struct calendar *calendar, struct file_clock *clock, const struct stamp *stamp,
                   int64_t utc_usec, int64_t offset_usec)
{
    struct stamp told = {.usec = utc_usec + offset_usec, .form = STAMP_LOCAL};
    calendar_observe(calendar, &told);
    /* The journal shows times in its reader's zone, which need not be the daemon's. */
    int64_t apart = stamp->usec - told.usec;
    if (stamp->form == STAMP_ZONED || stamp->form < STAMP_NO_DATE ||
        llabs(apart - stamp_round(apart, USEC_PER_DAY)) > USEC_PER_MINUTE)
        return;
    if (!clock->zone_told) {
        clock->zone_told = true;
        clock->told_at_usec = utc_usec;
        clock->offset_usec = offset_usec;
    }
    if (!calendar->zones_told) {
        calendar->zones_told = 1;
        calendar->told_at_usec = utc_usec;
        calendar->told_offset_usec = offset_usec;
    } else if (offset_usec != calendar->told_offset_usec) {
        calendar->zones_told = 2;
    }
}

void calendar_settle(struct calendar *calendar)
{
    calendar->zone_adopted = !calendar->zone_given && calendar->zones_told == 1 &&
                             zone_offset(calendar->told_at_usec) != calendar->told_offset_usec;
    if (calendar->zone_adopted)
        set_offset(calendar->told_offset_usec);
}

static bool is_change_night(int64_t local_usec, bool forward, bool year_known)
{
    struct tm day;
    gmtime_r(&(time_t){local_usec / USEC_PER_SEC}, &day);
    if (day.tm_hour > 3 || (year_known && day.tm_wday != 0))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(change_weeks); i++) {
        const struct change_week *week = &change_weeks[i];
        if (week->forward == forward && week->month == day.tm_mon + 1 &&
            day.tm_mday >= week->first_day && day.tm_mday < week->first_day + 7)
            return true;
    }
    return false;
}

static void notice_change(struct calendar *calendar, const struct file_clock *clock, int64_t before,
                          int64_t after)
{
    int64_t hours = after / USEC_PER_HOUR - before / USEC_PER_HOUR;
    bool forward = hours == 2 && after - before <= USEC_PER_HOUR + QUIET_LIMIT_USEC;
    bool back = hours == 0 && after < before - USEC_PER_MINUTE;
    if ((!forward && !back) || calendar->zone_given || clock->own_zone ||
        calendar->shift_count == CALENDAR_SHIFTS ||
        !is_change_night(before, forward, calendar->has_year))
        return;
    int64_t offset = offset_at(calendar, clock, before - USEC_PER_DAY);
    if (offset != offset_at(calendar, clock, before + USEC_PER_DAY))
        return;
    calendar->shifts[calendar->shift_count].at_usec =
        (before / USEC_PER_HOUR + 1) * USEC_PER_HOUR - offset;
    calendar->shifts[calendar->shift_count++].by_usec = forward ? USEC_PER_HOUR : -USEC_PER_HOUR;
}

void calendar_complete(struct calendar *calendar, struct file_clock *clock, struct stamp *stamp)
{
    if (stamp->form == STAMP_NONE || stamp->form == STAMP_ZONED)
        return;
    if (clock->zone_told) {
        clock->zone_told = false;
        clock->own_zone = zone_offset(clock->told_at_usec) != clock->offset_usec;
    }
    int64_t last = clock->last_local_usec, near = last ?: calendar->anchor_usec ?: UNDATED_USEC;
    if (stamp->form == STAMP_UPTIME) {
        stamp->usec += UNDATED_USEC;
    } else if (stamp->form == STAMP_NO_DATE) {
        stamp->usec += stamp_round(near - stamp->usec, USEC_PER_DAY);
    } else if (stamp->form == STAMP_NO_YEAR) {
        int64_t day = stamp->usec / USEC_PER_DAY;
        if (day != clock->yearless_day)
            clock->years_usec = stamp_nearest_year(stamp->usec, near) - stamp->usec;
        clock->yearless_day = day;
        stamp->usec += clock->years_usec;
        calendar->year_assumed = !calendar->has_year;
    }
    if (last && stamp->form >= STAMP_NO_YEAR)
        notice_change(calendar, clock, last, stamp->usec);
    stamp->form = STAMP_LOCAL;
    clock->last_local_usec = stamp->usec;
}

/* On the night of a change, a local time may have two readings: the earlier is meant, until the
 * file has gone past it. */
static int64_t place_near_change(const struct calendar *calendar, const struct file_clock *clock,
                                 int64_t local, int64_t old_offset, int64_t new_offset)
{
    bool old_fits = offset_at(calendar, clock, local - old_offset) == old_offset;
    bool new_fits = offset_at(calendar, clock, local - new_offset) == new_offset;
    if (old_fits && new_fits)
        old_fits = local - old_offset >= clock->last_usec - USEC_PER_MINUTE;
    return local - (old_fits || !new_fits ? old_offset : new_offset);
}

int64_t calendar_place(const struct calendar *calendar, struct file_clock *clock,
                       const struct stamp *stamp)
{
    if (stamp->form == STAMP_NONE)
        return clock->last_usec;
    if (stamp->form == STAMP_ZONED)
        return clock->last_usec = stamp->usec;

    int64_t hour = stamp->usec / USEC_PER_HOUR;
    if (!clock->cached || clock->cached_hour != hour ||
        clock->cached_shifts != calendar->shift_count) {
        int64_t before = offset_at(calendar, clock, stamp->usec - USEC_PER_DAY);
        int64_t after = offset_at(calendar, clock, stamp->usec + USEC_PER_DAY);
        if (before != after)
            return clock->last_usec =
                       place_near_change(calendar, clock, stamp->usec, before, after);
        clock->cached = true;
        clock->cached_hour = hour;
        clock->cached_shifts = calendar->shift_count;
        clock->cached_offset_usec = before;
    }
    return clock->last_usec = stamp->usec - clock->cached_offset_usec;
}
