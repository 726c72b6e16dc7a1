#include "providers/pbs/log_cycles.h"

#define GAP_LEAST_USEC USEC_PER_SEC
#define BUCKETS_MANY 10

/* Where in a cycle the scheduler's last line was. An excerpt may begin anywhere. */
enum stage { STAGE_UNKNOWN, STAGE_QUERYING, STAGE_JOBS, STAGE_IDLE };

enum gap_kind { GAP_QUERY, GAP_RUN, GAP_OTHER, GAP_KINDS };

static const struct gap_wording {
    const char *kind, *where, *remedy;
} gap_wordings[GAP_KINDS] = {
    [GAP_QUERY] = {"slow_query",
                   "before a cycle's first 'Considering job to run', which is time spent querying "
                   "the server",
                   "Look at the server's load and its log at those times; the number of jobs and "
                   "nodes, and slow name look-ups there, all add to this."},
    [GAP_RUN] = {"slow_job_run",
                 "before 'Job run', which is placement or waiting for the server's reply",
                 "Look in the server's log for a runjob hook or a slow node at those times; "
                 "job_run_wait = none stops the scheduler from waiting."},
    [GAP_OTHER] = {"slow_cycle_step", "between other lines of its cycles",
                   "A higher log_events on the scheduler would show what it does there."},
};

static const char *const causes[PBS_COMMAND_LIMIT] = {
    [0] = "for another reason",
    [1] = "for a new job",
    [2] = "for a job's end",
    [PBS_COMMAND_TIMER] = "by the timer",
    [PBS_COMMAND_PUSH] = "on request (scheduling = true)",
    [9] = "at the server's start",
    [10] = "for a reservation",
    [11] = "to run one job",
    [12] = "for a queue's start",
    [13] = "for a moved job",
    [15] = "to confirm a reservation",
    [PBS_COMMAND_RESTART] = "as a restart by a hook",
};

struct cycles {
    struct analysis *analysis;
    enum stage stage;
    int64_t began_usec, last_usec;
    char *began_line, *last_line;

    size_t count, lines;
    int64_t total_usec, limit_usec;
    struct longest longest;
    size_t by_cause[PBS_COMMAND_LIMIT];
    struct log_tally commands, too_long, buckets;
    char *unanswered; /* a restart that no cycle has followed */
    struct gaps {
        int64_t total_usec;
        struct longest longest;
    } gaps[GAP_KINDS];
};

struct cycles *cycles_new(struct analysis *analysis)
{
    struct cycles *cycles = NEW(struct cycles);
    cycles->analysis = analysis;
    return cycles;
}

void cycles_interrupt(struct cycles *cycles)
{
    cycles->stage = STAGE_UNKNOWN;
    cycles->began_usec = cycles->last_usec = 0;
}

static void take_command(struct cycles *cycles, const struct log_line *line)
{
    int64_t command = log_number(line, 1);
    cycles->by_cause[command < PBS_COMMAND_LIMIT && causes[command] ? command : 0]++;
    cycles->commands.count++;
    log_tally_add_evidence(&cycles->commands, line->text);
    bool stalls = command == PBS_COMMAND_RESTART && cycles->stage == STAGE_IDLE;
    replace_string(&cycles->unanswered, stalls ? line->text : NULL);
}

static void measure_gap(struct cycles *cycles, const struct log_line *line)
{
    int64_t usec = line->at_usec - cycles->last_usec;
    if (line->kind == PBS_CYCLE_BEGAN || cycles->stage == STAGE_IDLE || usec > SPAN_LIMIT_USEC)
        return;
    /* Buckets are made while querying, which tells where an excerpt begins. */
    enum gap_kind kind = line->kind == PBS_JOB_RUN         ? GAP_RUN
                         : cycles->stage == STAGE_QUERYING ? GAP_QUERY
                                                           : GAP_OTHER;
    cycles->gaps[kind].total_usec += usec;
    longest_offer(&cycles->gaps[kind].longest, usec, cycles->last_line, line->text, NULL);
}

static void end_cycle(struct cycles *cycles, const struct log_line *line)
{
    int64_t usec = line->at_usec - cycles->began_usec;
    if (cycles->began_usec && usec < USEC_PER_DAY) {
        cycles->count++;
        cycles->total_usec += usec;
        longest_offer(&cycles->longest, usec, cycles->began_line, line->text, NULL);
    }
    cycles->stage = STAGE_IDLE;
    cycles->began_usec = 0;
}

void cycles_take(struct cycles *cycles, const struct log_line *line)
{
    if (line->kind == PBS_COMMAND)
        return take_command(cycles, line);
    if (line->kind <= PBS_CYCLE_TOO_LONG && streq(line->text, cycles->last_line))
        return;
    measure_gap(cycles, line);
    cycles->lines++;
    cycles->last_usec = line->at_usec;
    replace_string(&cycles->last_line, line->text);
    switch (line->kind) {
    case PBS_CYCLE_BEGAN:
        cycles->stage = STAGE_QUERYING;
        cycles->began_usec = line->at_usec;
        free(TAKE(cycles->unanswered));
        return replace_string(&cycles->began_line, line->text);
    case PBS_CYCLE_ENDED:
        return end_cycle(cycles, line);
    case PBS_CYCLE_TOO_LONG:
        cycles->limit_usec = log_number(line, 2) * USEC_PER_SEC;
        log_tally_add(&cycles->too_long, line, NULL);
        return;
    case PBS_CONSIDERING:
    case PBS_JOB_RUN:
        cycles->stage = STAGE_JOBS;
        return;
    case PBS_BUCKET:
        cycles->stage = cycles->stage ?: STAGE_QUERYING;
        if (cycles->buckets.count++ < 2)
            log_tally_add_evidence(&cycles->buckets, line->text);
        return;
    default:
        return;
    }
}

static void report_cycles(struct cycles *cycles)
{
    CLEANUP(freep) char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    int64_t longest = cycles->longest.waits[0].usec;
    if (cycles->count)
        fprintf(out, "%s took %s on average, and at most %s.",
                COUNTED(cycles->count, "scheduling cycle"),
                FORMAT_DURATION(cycles->total_usec / (int64_t)cycles->count),
                FORMAT_DURATION(longest));
    else
        fputs("No scheduling cycle is logged from start to end.", out);
    const char *separator = " The server asked for ";
    for (size_t i = 1; i <= PBS_COMMAND_LIMIT; i++) {
        size_t cause = i % PBS_COMMAND_LIMIT;
        if (cycles->by_cause[cause]) {
            fprintf(out, "%s%zu %s", separator, cycles->by_cause[cause], causes[cause]);
            separator = ", ";
        }
    }
    fputs(cycles->commands.count ? "." : " The server's log would say why each began.", out);
    fclose(out);

    struct seen_finding *finding =
        analysis_add_finding(cycles->analysis, "scheduling_cycles", NULL, "%s", text);
    log_tally_prove(&cycles->commands, finding);
    finding->count = cycles->count;
    if (cycles->count) {
        finding_add_seconds(finding, "mean", cycles->total_usec / (int64_t)cycles->count);
        finding_add_seconds(finding, "longest", longest);
    }
    longest_prove(&cycles->longest, longest >= GAP_LEAST_USEC ? finding : NULL);
}

static void report_gaps(struct cycles *cycles, enum gap_kind kind)
{
    struct gaps *gaps = &cycles->gaps[kind];
    const struct gap_wording *wording = &gap_wordings[kind];
    struct seen_finding *finding = NULL;
    int64_t longest = gaps->longest.waits[0].usec;
    /* In a log of whole seconds, a gap of one may be a gap of nothing. */
    if (longest > GAP_LEAST_USEC) {
        finding = analysis_add_finding(cycles->analysis, wording->kind, wording->remedy,
                                       "The scheduler spent %s %s. The largest gap there is %s.",
                                       FORMAT_DURATION(gaps->total_usec), wording->where,
                                       FORMAT_DURATION(longest));
        finding->cost_usec = gaps->total_usec;
        finding_add_seconds(finding, "longest", longest);
    }
    longest_prove(&gaps->longest, finding);
}

static void report_faults(struct cycles *cycles)
{
    struct analysis *analysis = cycles->analysis;
    if (cycles->too_long.count)
        log_tally_prove(
            &cycles->too_long,
            analysis_add_finding(analysis, "cycle_timeout",
                                 "Shorten the cycle where its gaps are; raising "
                                 "sched_cycle_length only lets it run longer.",
                                 "%s timed out at sched_cycle_length (%s), so jobs further "
                                 "down the queue were not considered.",
                                 COUNTED(cycles->too_long.count, "cycle"),
                                 FORMAT_DURATION(cycles->limit_usec)));
    if (cycles->unanswered)
        strv_add(
            &analysis_add_finding(analysis, "cycle_stalled",
                                  "Do not call scheduler_restart_cycle() to start a cycle; set "
                                  "scheduling = true with qmgr. If none has run since, restart "
                                  "the server.",
                                  "A hook asked the idle scheduler to restart its cycle, and "
                                  "no cycle follows in these logs. The server may take a cycle "
                                  "to be running, and ask for no more.")
                 ->evidence,
            cycles->unanswered);
    if (cycles->buckets.count >= BUCKETS_MANY)
        log_tally_prove(
            &cycles->buckets,
            analysis_add_finding(analysis, "log_noise",
                                 "Take the debug bits out of the scheduler's log_events to "
                                 "be rid of them.",
                                 "%zu of the scheduler's %zu lines say 'Created node "
                                 "bucket'. They are noise: debug output of every cycle, and "
                                 "no sign of where its time goes.",
                                 cycles->buckets.count, cycles->lines));
}

void cycles_finish(struct cycles *cycles)
{
    for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
        report_gaps(cycles, kind);
    report_faults(cycles);
    if (cycles->count || cycles->commands.count)
        report_cycles(cycles);
    log_tally_done(&cycles->commands);
    log_tally_done(&cycles->too_long);
    log_tally_done(&cycles->buckets);
    free(cycles->began_line);
    free(cycles->last_line);
    free(cycles->unanswered);
    free(cycles);
}
