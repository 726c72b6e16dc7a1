#include "api/cycle_log.h"

#include "base/hostlist.h"

#define JOB_LIMIT 100000
#define CYCLES_KEPT 32
/* Jobs that reach a new node within this time of its first were waiting for it together. */
#define BATCH_USEC (5 * USEC_PER_SEC)
#define WAIT_LEAST_USEC USEC_PER_SEC

/* A node's coming up, as one side logged it. */
struct joining {
    int64_t daemon_usec, up_usec, first_job_usec;
    char *name, *up_line;
};

struct job {
    int64_t submitted_usec, placed_usec, arrived_usec, task_usec;
    enum task_proof proof;
    char *nodes, *line;
    bool judged; /* the scheduler's side has said whether it waited for its node */
    struct seen_start *start;
};

struct cycle {
    int64_t began_usec, earliest_push_usec;
    enum cycle_cause cause;
    char *line;
};

struct cycle_log {
    struct analysis *analysis;
    struct map nodes, daemons, jobs;
    struct cycle cycles[CYCLES_KEPT]; /* the latest first */
    int64_t earliest_push_usec;
    int64_t period_usec; /* the last time between two cycles of which the timer began the second */

    size_t starts, waited, completed, rough;
    int64_t waited_usec, longest_usec, avoidable_usec;
    struct longest proof;
    struct log_tally early;
};

struct cycle_log *cycle_log_new(struct analysis *analysis)
{
    struct cycle_log *log = NEW(struct cycle_log);
    log->analysis = analysis;
    return log;
}

static void joining_free(void *value)
{
    struct joining *joining = value;
    if (!joining)
        return;
    free(joining->name);
    free(joining->up_line);
    free(joining);
}

static void job_free(void *value)
{
    struct job *job = value;
    free(job->nodes);
    free(job->line);
    free(job);
}

void cycle_log_forget(struct cycle_log *log)
{
    const struct job *job;
    MAP_FOREACH(job, &log->jobs)
        log->rough += job->start && (job->proof == TASK_ROUGH || job->proof == TASK_INFERRED);
    map_done(&log->nodes, joining_free);
    map_done(&log->daemons, joining_free);
    map_done(&log->jobs, job_free);
    for (size_t i = 0; i < CYCLES_KEPT; i++)
        free(log->cycles[i].line);
    memset(log->cycles, 0, sizeof log->cycles);
    log->earliest_push_usec = 0;
}

static struct joining *daemon_of(struct cycle_log *log, const struct log_line *line)
{
    const char *key = LOG_ORIGIN(line);
    struct joining *daemon = map_get(&log->daemons, key);
    if (!daemon) {
        map_put(&log->daemons, key, daemon = NEW(struct joining));
        daemon->name = line->host.length ? xstrdup(LOG_HOST(line)) : NULL;
    }
    return daemon;
}

static struct job *job_of(struct cycle_log *log, const char *id)
{
    struct job *job = map_get(&log->jobs, id);
    if (job)
        return job;
    if (log->jobs.count == JOB_LIMIT)
        job_free(map_remove(&log->jobs, log->jobs.first->key));
    map_put(&log->jobs, id, job = NEW(struct job));
    return job;
}

void cycle_log_daemon_started(struct cycle_log *log, const struct log_line *line, int64_t at_usec)
{
    struct joining *daemon = daemon_of(log, line);
    daemon->daemon_usec = at_usec;
    daemon->up_usec = daemon->first_job_usec = 0;
}

void cycle_log_daemon_named(struct cycle_log *log, const struct log_line *line, const char *host,
                            int64_t started_usec)
{
    struct joining *daemon = daemon_of(log, line);
    replace_string(&daemon->name, host);
    if (started_usec && started_usec < daemon->daemon_usec)
        daemon->daemon_usec = started_usec;
}

void cycle_log_daemon_announced(struct cycle_log *log, const struct log_line *line)
{
    struct joining *daemon = daemon_of(log, line);
    if (daemon->up_usec || daemon->first_job_usec)
        return;
    daemon->up_usec = line->at_usec;
    replace_string(&daemon->up_line, line->text);
}

void cycle_log_node_up(struct cycle_log *log, const struct log_line *line, const char *name)
{
    struct joining *node = map_get(&log->nodes, name);
    if (node && line->at_usec - node->up_usec < (node->first_job_usec ? COPY_USEC : BATCH_USEC))
        return;
    node = NEW(struct joining);
    *node = (struct joining){
        .up_usec = line->at_usec, .name = xstrdup(name), .up_line = xstrdup(line->text)};
    joining_free(map_put(&log->nodes, name, node));
}

bool cycle_log_knows_node(const struct cycle_log *log, const char *node)
{
    return map_get(&log->nodes, node);
}

void cycle_log_cycle_began(struct cycle_log *log, const struct log_line *line,
                           enum cycle_cause cause)
{
    struct cycle *cycles = log->cycles;
    free(cycles[CYCLES_KEPT - 1].line);
    memmove(cycles + 1, cycles, (CYCLES_KEPT - 1) * sizeof *cycles);
    cycles[0] = (struct cycle){line->at_usec, log->earliest_push_usec, 0, xstrdup(line->text)};
    cycle_log_set_cycle_cause(log, cause);
}

void cycle_log_set_cycle_cause(struct cycle_log *log, enum cycle_cause cause)
{
    struct cycle *cycles = log->cycles;
    cycles[0].cause = cause;
    if (cause == CYCLE_TIMER && cycles[0].began_usec - cycles[1].began_usec < SPAN_LIMIT_USEC)
        log->period_usec = cycles[0].began_usec - cycles[1].began_usec;
}

void cycle_log_set_earliest_push(struct cycle_log *log, int64_t at_usec)
{
    log->earliest_push_usec = at_usec;
}

void cycle_log_job_submitted(struct cycle_log *log, const struct log_line *line, const char *id)
{
    struct job *job = job_of(log, id);
    job->submitted_usec = job->submitted_usec ?: line->at_usec;
}

static size_t cycles_since(const struct cycle_log *log, int64_t usec)
{
    size_t count = 0;
    while (count < CYCLES_KEPT && log->cycles[count].began_usec >= usec)
        count++;
    return count;
}

/* With its submission unknown, a job that a whole cycle passed over was probably not there yet. */
static bool waited_for(const struct cycle_log *log, const struct job *job, struct joining *node,
                       int64_t at_usec)
{
    int64_t since = node->up_usec ?: node->daemon_usec;
    node->first_job_usec = node->first_job_usec ?: at_usec;
    if (at_usec - node->first_job_usec > BATCH_USEC || at_usec - since > SPAN_LIMIT_USEC)
        return false;
    if (job->submitted_usec)
        return job->submitted_usec <= (node->up_usec ?: at_usec);
    return cycles_since(log, since) <= 1;
}

/* Of a longer wait, only the part up to the node's first cycle is the cycle's doing. */
static void judge_wait(struct cycle_log *log, struct job *job, const struct joining *node)
{
    struct seen_start *start = job->start;
    size_t count = cycles_since(log, node->up_usec);
    struct cycle unseen = {.began_usec = start->at_usec[MARK_RELEASED]};
    const struct cycle *first = count ? &log->cycles[count - 1] : &unseen;
    enum cycle_cause cause = count ? log->cycles[0].cause : CYCLE_UNKNOWN;
    int64_t wait = MIN(first->began_usec, unseen.began_usec) - node->up_usec;
    if (cause == CYCLE_PUSH)
        start->released_by = SEEN_BY_PUSH;
    else if (cause == CYCLE_TIMER || cause == CYCLE_EVENT)
        start->released_by = SEEN_BY_PASS;
    /* A node's log alone does not show that the job was queued all the while. */
    if (wait < WAIT_LEAST_USEC || first->cause == CYCLE_PUSH || (!count && !job->placed_usec))
        return;

    start->avoidable_usec = MAX(MIN(wait, first->began_usec - first->earliest_push_usec), 0);
    log->waited++;
    log->waited_usec += wait;
    log->avoidable_usec += start->avoidable_usec;
    log->longest_usec = MAX(log->longest_usec, wait);
    longest_offer(&log->proof, wait, node->up_line, first->line, job->line);

    const struct cycle *before = count && count < CYCLES_KEPT ? &log->cycles[count] : NULL;
    if (before && before->cause >= CYCLE_ASKED && first->cause == CYCLE_TIMER &&
        node->up_usec - before->began_usec < BATCH_USEC) {
        log->early.count++;
        log_tally_add_evidence(&log->early, before->line);
        log_tally_add_evidence(&log->early, node->up_line);
        log_tally_add_evidence(&log->early, first->line);
    }
}

static void update_task(struct job *job)
{
    int64_t launch = job->start ? job->task_usec - job->start->at_usec[MARK_RELEASED] : 0;
    if (launch > 0 && launch < SPAN_LIMIT_USEC)
        job->start->at_usec[MARK_TASK] = job->task_usec;
}

static void begin_start(struct cycle_log *log, const struct log_line *line, const char *id,
                        struct job *job, const struct joining *node)
{
    struct seen_start *start = job->start = analysis_add_start(log->analysis, id);
    start->outcome = SEEN_STARTED;
    start->placed_late = true;
    start->nodes = xstrdup(job->nodes);
    start->last_node = xstrdup(job->nodes && !strpbrk(job->nodes, ",[") ? job->nodes : node->name);
    start->at_usec[MARK_RELEASED] = job->placed_usec ?: line->at_usec;
    log->analysis->whole_seconds |= !line->precise;
    log->starts++;
    if (node->up_usec && node->up_usec <= start->at_usec[MARK_RELEASED]) {
        start->at_usec[MARK_UP] = node->up_usec;
        judge_wait(log, job, node);
    }
    update_task(job);
}

void cycle_log_job_placed(struct cycle_log *log, const struct log_line *line, const char *id,
                          const struct strv *nodes)
{
    struct job *job = job_of(log, id);
    if (job->placed_usec && line->at_usec - job->placed_usec < COPY_USEC)
        return;
    int64_t before = job->placed_usec;
    if (before) {
        job->start = NULL;
        job->arrived_usec = job->task_usec = 0;
        job->proof = TASK_UNSEEN;
    }
    job->placed_usec = line->at_usec;
    free(job->nodes);
    job->nodes = hostlist_format(nodes);
    replace_string(&job->line, line->text);

    const struct joining *last = NULL;
    job->judged = false;
    STRV_FOREACH(name, nodes) {
        struct joining *node = map_get(&log->nodes, name);
        job->judged |= node && line->at_usec - node->up_usec <= SPAN_LIMIT_USEC;
        if (node && waited_for(log, job, node, line->at_usec) &&
            (!last || node->up_usec > last->up_usec))
            last = node;
    }
    if (last && !job->start && last->up_usec > before)
        begin_start(log, line, id, job, last);
}

int64_t cycle_log_job_placed_at(const struct cycle_log *log, const char *id)
{
    const struct job *job = map_get(&log->jobs, id);
    return job ? job->placed_usec : 0;
}

void cycle_log_job_arrived(struct cycle_log *log, const struct log_line *line, const char *id)
{
    struct job *job = job_of(log, id);
    struct joining *daemon = daemon_of(log, line);
    if (job->arrived_usec ||
        (job->placed_usec && line->at_usec - job->placed_usec > SPAN_LIMIT_USEC))
        return;
    job->arrived_usec = line->at_usec;
    if (waited_for(log, job, daemon, line->at_usec) && !job->start && !job->judged)
        begin_start(log, line, id, job, daemon);
    if (!job->start)
        return;
    int64_t *at = job->start->at_usec, joined = at[MARK_UP] ?: at[MARK_RELEASED];
    if (daemon->daemon_usec <= joined && joined - daemon->daemon_usec < SPAN_LIMIT_USEC) {
        at[MARK_DAEMON] = MIN(MAX(daemon->daemon_usec, job->submitted_usec), joined);
        log->completed++;
    }
}

bool cycle_log_job_refused(struct cycle_log *log, const struct log_line *line, const char *id,
                           const char *reason)
{
    struct job *job = map_get(&log->jobs, id);
    if (!job || !job->placed_usec || job->arrived_usec || job->proof ||
        line->at_usec - job->placed_usec > SPAN_LIMIT_USEC)
        return false;
    struct seen_start *start = TAKE(job->start);
    if (start) {
        start->outcome = SEEN_FAILED;
        start->reason = xstrdup(reason);
        start->at_usec[MARK_ENDED] = line->at_usec;
        start->avoidable_usec = 0;
    }
    return true;
}

void cycle_log_task_began(struct cycle_log *log, const char *id, int64_t at_usec,
                          enum task_proof proof)
{
    struct job *job = job_of(log, id);
    if (proof <= job->proof || (proof == TASK_INFERRED && at_usec < job->arrived_usec) ||
        (job->placed_usec && at_usec - job->placed_usec > SPAN_LIMIT_USEC))
        return;
    job->proof = proof;
    job->task_usec = proof == TASK_DISPATCHED ? 0 : at_usec;
    update_task(job);
}

static void report_waits(struct cycle_log *log, const struct cycle_log_wording *wording)
{
    const char *lost = FORMAT_DURATION(log->waited_usec);
    CLEANUP(freep)
    char *waits =
        log->waited == 1
            ? xasprintf("1 job waited %s for %s after its node was up.", lost, wording->cycle)
            : xasprintf("%zu jobs waited for %s after their nodes were up: %s in all, %s "
                        "on average and %s at most.",
                        log->waited, wording->cycle, lost,
                        FORMAT_DURATION(log->waited_usec / (int64_t)log->waited),
                        FORMAT_DURATION(log->longest_usec));
    bool paused = log->waited_usec - log->avoidable_usec >= WAIT_LEAST_USEC;
    struct seen_finding *finding = analysis_add_finding(
        log->analysis, "periodic_pass", wording->remedy, "%s%s%s%s%s%s%s", waits,
        log->period_usec ? " The timer's measured period is " : "",
        log->period_usec ? FORMAT_DURATION(log->period_usec) : "", log->period_usec ? "." : "",
        paused ? " Because of the pause between cycles, a push alone would have saved " : "",
        paused ? FORMAT_DURATION(log->avoidable_usec) : "", paused ? "." : "");
    finding->cost_usec = log->waited_usec;
    finding->count = log->waited;
    if (log->period_usec)
        finding_add_seconds(finding, "period", log->period_usec);
    longest_prove(&log->proof, finding);
}

void cycle_log_finish(struct cycle_log *log, const struct cycle_log_wording *wording)
{
    cycle_log_forget(log);
    if (log->waited)
        report_waits(log, wording);
    if (log->early.count)
        log_tally_prove(&log->early, analysis_add_finding(
                                         log->analysis, "push_too_early",
                                         "Ask for a cycle only once the scheduler shows the node, "
                                         "as Muster does.",
                                         "For %s, a cycle was asked for just before the node was "
                                         "up. It found no node, and started the timer afresh.",
                                         COUNTED(log->early.count, "job")));
    if (log->starts)
        analysis_note(log->analysis, "This scheduler's logs begin with the node's daemon, so the "
                                     "time to make and boot the node is not in these starts.");
    if (log->rough)
        analysis_note(
            log->analysis,
            "The first instruction of %s is logged only to the second, so `launch` may be "
            "off by a part of one.",
            COUNTED(log->rough, "job"));
    if (!log->starts || log->rough || log->completed < log->starts)
        analysis_note(log->analysis, "A whole timeline takes %s.", wording->more);
    log_tally_done(&log->early);
    free(log);
}
