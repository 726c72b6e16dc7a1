#include "analyze/analyze.h"

#include <fts.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "analyze/source.h"
#include "base/heap.h"
#include "io/clock.h"

/* The lines in all files' windows together. A file that proves to be in order needs few. */
#define WINDOW_LINES 100000
#define WINDOW_LEAST 2000
/* A step back in time that is more than threads racing to a log explain. */
#define STEP_BACK_USEC USEC_PER_MINUTE
#define PROGRESS_USEC USEC_PER_SEC
#define DIALECT_LIMIT 8
#define SKIPPED_SHOWN 5

struct run {
    const struct analyze_options *options;
    struct analysis *analysis;
    struct calendar calendar;
    struct strv paths, skipped;
    struct source **sources;
    size_t source_count, window;
    void *states[DIALECT_LIMIT];
    int64_t latest_usec;
    size_t steps_back;
    uint64_t total_bytes; /* 0 if not known */
    int64_t progress_due_usec;
    bool progress_shown;
};

static void run_done(struct run *run)
{
    for (size_t i = 0; i < run->source_count; i++)
        source_free(run->sources[i]);
    free(run->sources);
    strv_done(&run->paths);
    strv_done(&run->skipped);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_path(struct run *run, const char *path)
{
    struct stat status;
    if (streq(path, "-") || stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        strv_add(&run->paths, path);
        return;
    }
    FTS *tree = must(fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name));
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_DNR)
            strv_add(&run->paths, entry->fts_path);
    fts_close(tree);
}

static void measure_input(struct run *run)
{
    STRV_FOREACH(path, &run->paths) {
        struct stat status;
        if ((streq(path, "-") ? fstat(STDIN_FILENO, &status) : stat(path, &status)) < 0 ||
            !S_ISREG(status.st_mode)) {
            run->total_bytes = 0;
            return;
        }
        run->total_bytes += status.st_size;
    }
}

static void show_progress(struct run *run)
{
    FILE *out = run->options->progress;
    if (!out || clock_monotonic_usec() < run->progress_due_usec)
        return;
    run->progress_due_usec = clock_monotonic_usec() + PROGRESS_USEC;
    uint64_t bytes = 0;
    for (size_t i = 0; i < run->source_count; i++)
        bytes += run->sources[i]->position;
    fprintf(out, "muster analyze: read %" PRIu64 " MB", bytes / 1000000);
    if (run->total_bytes)
        fprintf(out, " of %" PRIu64 " (%" PRIu64 "%%)", run->total_bytes / 1000000,
                MIN(bytes * 100 / run->total_bytes, 100));
    run->progress_shown = isatty(fileno(out));
    fputc(run->progress_shown ? '\r' : '\n', out);
}

static void fill(struct run *run, struct source *source)
{
    do {
        source_fill(source, source->was_in_order ? MIN(run->window, WINDOW_LEAST) : run->window);
        show_progress(run);
    } while (!source->count && source->reader);
}

static const char *shown_path(struct run *run, const char *path)
{
    if (streq(path, "-"))
        return "standard input";
    /* A file is often named after its host. */
    return run->options->mask && run->paths.count > 1 ? "a file" : path;
}

static int open_sources(struct run *run, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    run->sources = xcalloc(run->paths.count + 1, sizeof *run->sources);
    STRV_FOREACH(path, &run->paths) {
        struct error why;
        struct source *source;
        int r = source_open(path, run->source_count, run->options->dialects, &source, &why);
        if (r == -ENODATA || r == -EILSEQ) {
            strv_take(&run->skipped, xasprintf("%s %s", shown_path(run, path), why.text));
        } else if (r < 0) {
            return error_set(err, r, "%s %s", path, why.text);
        } else {
            run->sources[run->source_count++] = source;
            fill(run, source);
            source_observe(source, &run->calendar);
        }
    }
    return 0;
}

static void await_turn(struct heap *turns, const struct source *source)
{
    if (source->count)
        heap_push(turns, source->window[source->next].line.at_usec, source->number);
}

static void deliver(struct run *run, const struct known_line *known)
{
    const struct dialect *const *dialects = run->options->dialects;
    const struct log_line *line = &known->line;
    if (line->timed && line->at_usec < run->latest_usec - STEP_BACK_USEC) {
        run->steps_back++;
        for (size_t i = 0; dialects[i]; i++)
            if (run->states[i])
                dialects[i]->interrupt(run->states[i]);
    }
    if (line->timed)
        run->latest_usec = line->at_usec;
    if (run->options->mask)
        mask_learn(run->options->mask, line);
    void **state = &run->states[known->dialect];
    if (!*state)
        *state = dialects[known->dialect]->create(run->analysis);
    dialects[known->dialect]->take(*state, line);
}

static void merge(struct run *run)
{
    calendar_settle(&run->calendar);
    for (size_t i = 0; i < run->source_count; i++)
        source_complete(run->sources[i], &run->calendar);
    CLEANUP(heap_done) struct heap turns = {0};
    for (size_t i = 0; i < run->source_count; i++) {
        source_order(run->sources[i], &run->calendar);
        await_turn(&turns, run->sources[i]);
    }
    while (turns.count) {
        struct source *source = run->sources[heap_pop(&turns)];
        deliver(run, &source->window[source->next++]);
        if (source->next == source->count) {
            fill(run, source);
            source_complete(source, &run->calendar);
            source_order(source, &run->calendar);
        }
        await_turn(&turns, source);
    }
    if (run->progress_shown)
        fputs("\033[K", run->options->progress);
}

static char *scheduler_names(const struct dialect *const *dialects)
{
    char *names = xstrdup(dialects[0]->name);
    for (size_t i = 1; dialects[i]; i++) {
        CLEANUP(freep) char *before = names;
        names = xasprintf("%s%s%s", before, dialects[i + 1] ? ", " : " or ", dialects[i]->name);
    }
    return names;
}

static struct line_counts count_lines(struct run *run)
{
    struct line_counts all = {0};
    CLEANUP(freep) char *names = scheduler_names(run->options->dialects);
    for (size_t i = 0; i < run->source_count; i++) {
        const struct source *source = run->sources[i];
        const struct line_counts *counts = &source->counts;
        const char *path = shown_path(run, source->path);
        if (source->failure)
            analysis_note(run->analysis, "Only a part of %s was read: %s.",
                          run->options->mask ? "a file" : path, source->failure);
        if (!counts->known) {
            size_t lines = counts->other + counts->unusable;
            strv_take(&run->skipped,
                      lines ? xasprintf("%s is not a log of %s (%s, and no message of theirs)",
                                        path, names, COUNTED(lines, "line"))
                            : xasprintf("%s holds no log lines", path));
            continue;
        }
        all.known += counts->known;
        all.used += counts->used;
        all.other += counts->other;
        all.unusable += counts->unusable;
    }
    return all;
}

static void note_times(struct run *run)
{
    const struct calendar *calendar = &run->calendar;
    struct analysis *analysis = run->analysis;
    if (run->steps_back)
        analysis_note(analysis,
                      "Time goes back %s, further apart than can be put in order, and starts that "
                      "span those places are incomplete. Name each log as a file of its own, with "
                      "its oldest line first.",
                      COUNTED(run->steps_back, "time"));
    if (!analysis->starts)
        return;
    if (!calendar->dated)
        analysis_note(analysis, "The lines have no dates, so each is taken to be within 12 hours "
                                "of the one before it.");
    if (calendar->year_assumed)
        analysis_note(analysis, "The lines have no year, so the latest that fits is assumed.");
    if (calendar->zone_adopted)
        analysis_note(analysis, "Times are read in the zone that a daemon named when it started; "
                                "--timezone sets another.");
    if (calendar->shift_count)
        analysis_note(analysis, "A jump of an hour on a night when clocks change is read as "
                                "daylight saving; --timezone sets the logs' zone.");
    if (analysis->whole_seconds)
        analysis_note(analysis, "Some times are in whole seconds, so a phase may be off by one.");
}

static void note_lines(struct run *run, const struct line_counts *counts)
{
    struct analysis *analysis = run->analysis;
    for (size_t i = 0; i < MIN(run->skipped.count, SKIPPED_SHOWN); i++)
        analysis_note(analysis, "Left out: %s.", run->skipped.items[i]);
    if (run->skipped.count > SKIPPED_SHOWN)
        analysis_note(analysis, "Also left out: %s.",
                      COUNTED(run->skipped.count - SKIPPED_SHOWN, "more file"));
    if (analysis->untimed)
        analysis_note(analysis,
                      "%s about starts had no time. Use the daemon's own log with the default time "
                      "format, or `journalctl -o short-iso-precise`.",
                      COUNTED(analysis->untimed, "line"));
    analysis_note(analysis, "Read %s: %zu used, %zu about other things, %zu could not be used.",
                  COUNTED(counts->used + counts->other + counts->unusable, "line"),
                  counts->used - analysis->untimed, counts->other,
                  counts->unusable + analysis->untimed);
}

static char *mask_for_dialect(void *mask, const char *text)
{
    return mask_text(mask, text);
}

int analyze(const struct analyze_options *options, const struct strv *paths, struct analyzed *ret,
            struct error *err)
{
    CLEANUP(analysis_done)
    struct analysis analysis = {.mask = mask_for_dialect, .mask_arg = options->mask};
    CLEANUP(run_done)
    struct run run = {
        .options = options,
        .analysis = &analysis,
        .calendar = {.now_usec = clock_wall_usec(), .zone_given = options->zone_given},
        .progress_due_usec = clock_monotonic_usec() + PROGRESS_USEC,
    };
    STRV_FOREACH(path, paths)
        add_path(&run, path);
    if (!run.paths.count)
        return error_set(err, -ENODATA, "found no files in %s", paths->items[0]);
    measure_input(&run);
    run.window = options->window ?: MAX(WINDOW_LINES / run.paths.count, WINDOW_LEAST);
    int r = open_sources(&run, err);
    if (r < 0)
        return r;
    merge(&run);
    for (size_t i = 0; options->dialects[i]; i++)
        if (run.states[i])
            options->dialects[i]->finish(run.states[i]);

    struct line_counts counts = count_lines(&run);
    if (!counts.known) {
        CLEANUP(freep) char *faults = strv_join(&run.skipped, "; ");
        return error_set(err, -ENODATA,
                         "%.700s. Give it a scheduler's log, such as /var/log/slurm/slurmctld.log",
                         faults);
    }
    note_times(&run);
    note_lines(&run, &counts);
    *ret = (struct analyzed){.analysis = analysis, .undated = !run.calendar.dated};
    analysis = (struct analysis){0};
    return 0;
}
