/* From a window of lines as a file has them to one in order of time. */
#include "analyze/source.h"

void source_observe(struct source *source, struct calendar *calendar)
{
    for (struct known_line *it = source->window; it && it < source->window + source->count; it++) {
        const struct dialect *dialect = source->dialects[it->dialect];
        int64_t utc_usec, offset_usec;
        it->line.text = source->texts + it->text_at;
        calendar_observe(calendar, &it->stamp);
        if (dialect->tells_time && dialect->tells_time(&it->line, &utc_usec, &offset_usec))
            calendar_tell(calendar, &source->clock, &it->stamp, utc_usec, offset_usec);
    }
}

/* Cloud Logging and `journalctl -r` put the newest first. Sorting alone would leave the lines of
 * one second backwards. */
static void reverse_if_newest_first(struct source *source)
{
    struct known_line *window = source->window;
    size_t rises = 0, falls = 0;
    for (size_t i = 1; i < source->count; i++) {
        if (window[i].stamp.form && window[i].stamp.form == window[i - 1].stamp.form) {
            rises += window[i].stamp.usec > window[i - 1].stamp.usec;
            falls += window[i].stamp.usec < window[i - 1].stamp.usec;
        }
    }
    for (size_t i = 0; falls > 2 * rises + 1 && i < source->count / 2; i++) {
        struct known_line swapped = window[i];
        window[i] = window[source->count - 1 - i];
        window[source->count - 1 - i] = swapped;
    }
}

void source_complete(struct source *source, struct calendar *calendar)
{
    reverse_if_newest_first(source);
    for (size_t i = 0; i < source->count; i++) {
        struct stamp *stamp = &source->window[i].stamp;
        if (!calendar->has_year)
            calendar_observe(calendar, stamp);
        calendar_complete(calendar, &source->clock, stamp);
    }
}

static int by_time(const void *left, const void *right)
{
    const struct known_line *a = left, *b = right;
    if (a->line.at_usec != b->line.at_usec)
        return a->line.at_usec < b->line.at_usec ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

void source_order(struct source *source, const struct calendar *calendar)
{
    int64_t latest = INT64_MIN, disorder = 0;
    for (size_t i = 0; i < source->count; i++) {
        struct known_line *it = &source->window[i];
        it->line.text = source->texts + it->text_at;
        it->line.at_usec = calendar_place(calendar, &source->clock, &it->stamp);
        it->place = i;
        latest = MAX(latest, it->line.at_usec);
        disorder = MAX(disorder, latest - it->line.at_usec);
    }
    source->was_in_order = disorder < USEC_PER_SEC;
    if (disorder)
        qsort(source->window, source->count, sizeof *source->window, by_time);
}
