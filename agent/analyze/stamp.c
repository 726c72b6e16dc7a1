/* strptime() would read these too, but it is called for every line and is many times too slow. */
#include "analyze/stamp.h"

#include <time.h>

#define DIGITS "0123456789"
#define MINUTE_LENGTH (sizeof "[2026-03-02T09:15:" - 1)

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Each of these takes and returns NULL for a failure, so that they can be chained. */
static inline const char *number(const char *at, int fewest, int most, int *ret)
{
    int count = 0;
    for (*ret = 0; at && count < most && is_digit(at[count]); count++)
        *ret = *ret * 10 + (at[count] - '0');
    return at && count >= fewest ? at + count : NULL;
}

static inline const char *literal(const char *at, char c)
{
    return at && *at == c ? at + 1 : NULL;
}

static inline const char *blanks(const char *at)
{
    if (!at || (*at != ' ' && *at != '\t'))
        return NULL;
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

static const char *name_among(const char *at, const char *names, int *ret)
{
    for (*ret = 1; *names; names += 3, ++*ret)
        if ((*at | ' ') == *names && strncasecmp(at, names, 3) == 0)
            return at + 3;
    return NULL;
}

static inline int64_t day_usec(int year, int month, int day)
{
    static const int16_t before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    int past = year - (month <= 2);
    int leap_days = past / 4 - past / 100 + past / 400 - 477;
    return ((year - 1970) * 365 + leap_days + before[month - 1] + day - 1) * USEC_PER_DAY;
}

static inline const char *fraction(const char *at, struct stamp *stamp)
{
    if ((*at != '.' && *at != ',') || !is_digit(at[1]))
        return at;
    int scale = USEC_PER_SEC;
    for (at++; is_digit(*at); at++)
        stamp->usec += (*at - '0') * (scale /= 10);
    stamp->precise = true;
    return at;
}

static inline const char *clock_time(const char *at, struct stamp *stamp)
{
    int hour, minute, second;
    at = literal(number(at, 1, 2, &hour), ':');
    at = literal(number(at, 2, 2, &minute), ':');
    at = number(at, 2, 2, &second);
    if (!at || is_digit(*at) || hour > 23 || minute > 59 || second > 60)
        return NULL;
    stamp->usec += ((hour * 60 + minute) * 60 + second) * USEC_PER_SEC;
    return at;
}

static inline const char *day_and_time(const char *at, int year, int month, int day,
                                       struct stamp *stamp)
{
    if (!at || (year && (year < 1970 || year > 2200)) || month < 1 || month > 12 || day < 1 ||
        day > 31)
        return NULL;
    stamp->form = year ? STAMP_LOCAL : STAMP_NO_YEAR;
    stamp->usec = day_usec(year ? year : STAMP_YEAR, month, day);
    return clock_time(at, stamp);
}

static const char *zone(const char *at, struct stamp *stamp)
{
    const char *sign = at + (*at == ' '), *end;
    int hours = 0, minutes = 0;
    if (*at == 'Z' || *at == 'z') {
        end = at + 1;
    } else if (*sign == '+' || *sign == '-') {
        end = number(sign + 1, 2, 2, &hours);
        end = number(end && *end == ':' ? end + 1 : end, 2, 2, &minutes);
    } else {
        end = after_prefix(at, " UTC") ?: after_prefix(at, " GMT");
    }
    if (!end || hours > 14 || minutes > 59)
        return at;
    stamp->usec -= (*sign == '-' ? -1 : 1) * (hours * USEC_PER_HOUR + minutes * USEC_PER_MINUTE);
    stamp->form = STAMP_ZONED;
    return end;
}

/* 2026-02-02T09:51:48.422+01:00 */
static const char *iso_time(const char *at, struct stamp *stamp)
{
    int year, month, day;
    char separator = at[4];
    at = literal(number(at, 4, 4, &year), separator);
    at = literal(number(at, 2, 2, &month), separator);
    at = number(at, 2, 2, &day);
    at = literal(at, 'T') ?: literal(at, 't') ?: blanks(at);
    if (!year || !(at = day_and_time(at, year, month, day, stamp)))
        return NULL;
    at = fraction(at, stamp);
    return *at == ']' ? at : zone(at, stamp);
}

/* 12/25/2026 11:58:22, 12/25/26 11:58:22 or 12/25 11:58:22: schedulers put the month first. */
static const char *slashed_time(const char *at, struct stamp *stamp)
{
    int year = 0, month, day;
    at = number(literal(number(at, 1, 2, &month), '/'), 1, 2, &day);
    if (literal(at, '/') && (at = number(at + 1, 2, 4, &year)) && year < 100)
        year += 2000;
    at = day_and_time(blanks(at), year, month, day, stamp);
    return at ? fraction(at, stamp) : NULL;
}

/* After "12:25:14.422    4711 sched_agent  0x7f3a1c0ff700]", 422 is a count of microseconds. */
static const char *thread_time(const char *at, struct stamp *stamp)
{
    int usec, pid;
    at = blanks(number(blanks(number(literal(at, '.'), 1, 6, &usec)), 1, 9, &pid));
    const char *end = at ? memchr(at, ']', strnlen(at, 48)) : NULL;
    if (!end || !memmem(at, end - at, "0x", 2))
        return NULL;
    stamp->usec += usec;
    stamp->precise = true;
    return end;
}

/* "Jul  8 15:11:04", or "Mon 2026-02-02 09:51:48 CET", whose zone names are not unique. */
static const char *named_time(const char *text, struct stamp *stamp)
{
    int month, day, weekday;
    const char *at = name_among(text, "janfebmaraprmayjunjulaugsepoctnovdec", &month);
    if (at) {
        at = blanks(number(blanks(at), 1, 2, &day));
        at = day_and_time(at, 0, month, day, stamp);
        return at ? thread_time(at, stamp) ?: fraction(at, stamp) : NULL;
    }
    at = blanks(name_among(text, "montuewedthufrisatsun", &weekday));
    if (!at || strspn(at, DIGITS) != 4 || !(at = iso_time(at, stamp)))
        return NULL;
    size_t letters = *at == ' ' ? strspn(at + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") : 0;
    return stamp->form == STAMP_LOCAL && letters >= 3 && at[letters + 1] == ' ' ? at + letters + 1
                                                                                : at;
}

/* Seconds since 1970, or in brackets, since the boot: "37.422113 <    0.010000 >]". */
static const char *counted_time(const char *at, size_t digits, bool bracketed, struct stamp *stamp)
{
    if (digits > 10 || (!bracketed && digits < 10) || (bracketed && at[digits] != '.'))
        return NULL;
    stamp->form = digits == 10 ? STAMP_ZONED : STAMP_UPTIME;
    stamp->usec = strtoll(at, NULL, 10) * USEC_PER_SEC;
    at = fraction(at + digits, stamp);
    if (bracketed)
        return literal(at += strspn(at, " <>*." DIGITS), ']') ? at : NULL;
    return *at == ' ' && stamp->precise ? at : NULL;
}

/* Nearly every line of a large log begins with the same minute as the one before. */
static _Thread_local struct {
    char text[MINUTE_LENGTH + 1];
    int64_t usec;
} last_minute = {.text = "none yet"};

static const char *same_minute(const char *text, struct stamp *ret)
{
    if (*text != '[' || strncmp(text, last_minute.text, MINUTE_LENGTH) != 0)
        return NULL;
    const char *at = text + MINUTE_LENGTH;
    if (!is_digit(at[0]) || at[0] > '5' || !is_digit(at[1]) || at[2] != '.' || !is_digit(at[3]) ||
        !is_digit(at[4]) || !is_digit(at[5]) || at[6] != ']')
        return NULL;
    int msec = (at[0] - '0') * 10000 + (at[1] - '0') * 1000 + (at[3] - '0') * 100 +
               (at[4] - '0') * 10 + (at[5] - '0');
    *ret = (struct stamp){last_minute.usec + msec * USEC_PER_MSEC, STAMP_LOCAL, true};
    return at + 7;
}

static void remember_minute(const char *text, const struct stamp *stamp)
{
    if (*text != '[' || stamp->form != STAMP_LOCAL || text[5] != '-' ||
        text[MINUTE_LENGTH - 1] != ':' || text[MINUTE_LENGTH] > '5')
        return;
    memcpy(last_minute.text, text, MINUTE_LENGTH);
    last_minute.usec = stamp->usec - stamp->usec % USEC_PER_MINUTE;
}

__attribute__((noinline)) static const char *any_time(const char *text, struct stamp *ret)
{
    bool bracketed = *text == '[';
    const char *at = text + bracketed;
    while (bracketed && *at == ' ')
        at++;
    size_t digits = 0;
    while (is_digit(at[digits]))
        digits++;

    struct stamp stamp = {.form = STAMP_NO_DATE};
    if (!digits)
        at = named_time(at, &stamp);
    else if (digits == 4 && (at[4] == '-' || at[4] == '/'))
        at = iso_time(at, &stamp);
    else if (at[digits] == '/')
        at = slashed_time(at, &stamp);
    else if (at[digits] != ':')
        at = counted_time(at, digits, bracketed, &stamp);
    else if ((at = clock_time(at, &stamp)))
        at = fraction(at, &stamp);
    if (!at)
        return NULL;
    remember_minute(text, &stamp);
    *ret = stamp;
    return at + (*at == ']');
}

const char *stamp_parse(const char *text, struct stamp *ret)
{
    /* Most other texts begin with a word that is no month or day. */
    if (*text >= 'A' && *text != '[' && (!text[1] || !text[2] || text[3] > ' '))
        return NULL;
    return same_minute(text, ret) ?: any_time(text, ret);
}

int64_t stamp_nearest_year(int64_t usec, int64_t near_usec)
{
    struct tm day, near;
    gmtime_r(&(time_t){usec / USEC_PER_SEC}, &day);
    gmtime_r(&(time_t){near_usec / USEC_PER_SEC}, &near);
    int64_t best = 0;
    for (int step = -1; step <= 1; step++) {
        int64_t candidate =
            day_usec(near.tm_year + 1900 + step, day.tm_mon + 1, day.tm_mday) + usec % USEC_PER_DAY;
        if (step == -1 || llabs(candidate - near_usec) < llabs(best - near_usec))
            best = candidate;
    }
    return best;
}

int64_t stamp_round(int64_t usec, int64_t step_usec)
{
    return (usec + (usec < 0 ? -step_usec : step_usec) / 2) / step_usec * step_usec;
}
