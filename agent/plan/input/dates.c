#include "plan/input/dates.h"

#include <time.h>

#define DIGITS "0123456789"
#define FIRST_SECOND (2 * 86400)        /* Slurm writes "never" as 1970 */
#define LAST_SECOND INT64_C(4294000000) /* and "unlimited" as 2106 */

static bool is_unset(const char *text)
{
    static const char *const words[] = {"",    "Unknown", "None", "N/A",    "NA", "NaN",
                                        "NaT", "null",    "0",    "(null)", "-"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcaseeq(text, words[i]))
            return true;
    return false;
}

/* Seconds or milliseconds since 1970. */
static bool read_epoch(const char *text, struct stamp *ret)
{
    size_t digits = strspn(text, DIGITS);
    const char *rest = text + digits + (text[digits] == '.');
    if ((digits != 9 && digits != 10 && digits != 13) || rest[strspn(rest, DIGITS)])
        return false;
    int64_t unit = digits == 13 ? USEC_PER_MSEC : USEC_PER_SEC;
    *ret = (struct stamp){.usec = strtoll(text, NULL, 10) * unit, .form = STAMP_ZONED};
    return true;
}

/* 02.03.2026, 2/3/26 or 02-03-2026. Returns what follows. */
static const char *read_year_last(struct dates *dates, const char *text, struct tm *day,
                                  bool *ret_ambiguous)
{
    long parts[3];
    char *end, mark = text[strspn(text, DIGITS)];
    for (int i = 0; i < 3; i++, text = end + 1) {
        size_t digits = strspn(text, DIGITS);
        parts[i] = strtol(text, &end, 10);
        if (!digits || digits > (i < 2 ? 2 : 4) || (i < 2 && (!*end || *end != mark)))
            return NULL;
    }
    if (!strchr("./-", mark))
        return NULL;
    if (!dates->order && (mark == '.' || parts[0] > 12 || parts[1] > 12))
        dates->order = parts[1] > 12 ? ORDER_MONTH_FIRST : ORDER_DAY_FIRST;
    *ret_ambiguous = !dates->order && parts[0] != parts[1];
    bool day_first = dates->order == ORDER_DAY_FIRST;
    *day = (struct tm){.tm_mday = (int)parts[!day_first],
                       .tm_mon = (int)parts[day_first] - 1,
                       .tm_year = (int)parts[2] - 1900};
    return end;
}

static const char *read_day(const char *text, struct tm *day)
{
    static const char *const formats[] = {"%Y-%m-%d",  "%Y/%m/%d", "%Y.%m.%d",
                                          "%d %b %Y",  "%d-%b-%Y", "%d/%b/%Y",
                                          "%b %d, %Y", "%b %d %Y", "%Y%m%d"};
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < ARRAY_LEN(formats); i++)
        rest = strptime(text, formats[i], day);
    return rest;
}

/* Rewrites another spelling as 2026-03-02T09:15:04, with its fraction and zone. A time without
 * seconds is of no use where waits of seconds are the subject. */
static enum date_result respell(struct dates *dates, const char *text, char *iso, size_t size)
{
    struct tm time = {0};
    bool ambiguous = false;
    const char *rest = strptime(text, "%a", &time);
    if (rest)
        text = rest + strspn(rest, ", ");
    if (!(rest = strptime(text, "%b %d %T %Y", &time))) {
        rest = read_year_last(dates, text, &time, &ambiguous) ?: read_day(text, &time);
        if (!rest)
            return DATE_BAD;
        rest += strspn(rest, "T ,:_-");
        rest = strptime(rest, "%I:%M:%S %p", &time) ?: strptime(rest, "%T", &time);
    }
    if (!rest)
        return DATE_BAD;
    int year = time.tm_year + 1900;
    snprintf(iso, size, "%04d-%02d-%02dT%02d:%02d:%02d%.20s", year < 100 ? year + 2000 : year,
             time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec, rest);
    return ambiguous ? DATE_AMBIGUOUS : DATE_READ;
}

static bool read_iso(const char *text, struct stamp *ret)
{
    const char *rest = strspn(text, DIGITS) == 4 ? stamp_parse(text, ret) : NULL;
    return rest && !*rest && ret->form >= STAMP_LOCAL;
}

enum date_result date_parse(struct dates *dates, const char *text, int64_t *ret_seconds)
{
    struct stamp stamp;
    if (!read_iso(text, &stamp) && !read_epoch(text, &stamp)) {
        if (is_unset(text))
            return DATE_UNSET;
        char iso[96];
        enum date_result result = respell(dates, text, iso, sizeof iso);
        if (result == DATE_BAD || !read_iso(iso, &stamp))
            return DATE_BAD;
        if (result == DATE_AMBIGUOUS)
            return result;
    }
    static const struct calendar no_shifts;
    int64_t usec = dates->local ? calendar_place(&no_shifts, &dates->clock, &stamp) : stamp.usec;
    *ret_seconds = usec / USEC_PER_SEC;
    return *ret_seconds < FIRST_SECOND || *ret_seconds > LAST_SECOND ? DATE_UNSET : DATE_READ;
}

bool elapsed_parse(const char *text, int64_t *ret_seconds)
{
    int64_t days = 0, seconds = 0;
    for (int colons = 0;;) {
        size_t digits = strspn(text, DIGITS);
        if (!digits || digits > 9)
            return false;
        seconds = seconds * 60 + strtol(text, NULL, 10);
        text += digits;
        if (*text == '-' && !colons && !days) {
            days = seconds;
            seconds = 0;
        } else if (*text != ':' || ++colons > 2) {
            *ret_seconds = days * 86400 + seconds;
            text += *text == '.' ? 1 + strspn(text + 1, DIGITS) : 0;
            return !*text && (!days || colons == 2);
        }
        text++;
    }
}
