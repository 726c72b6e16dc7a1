/* The messages, and the starts and negotiation cycles that they tell of. */
#include "api/cycle_log.h"
#include "providers/htcondor/log_claims.h"

/* The defaults of NEGOTIATOR_INTERVAL and NEGOTIATOR_CYCLE_DELAY. */
#define INTERVAL_USEC (60 * USEC_PER_SEC)
#define DELAY_USEC (20 * USEC_PER_SEC)
/* HTCondor's timers count whole seconds. */
#define TIMER_SLACK_USEC (1200 * USEC_PER_MSEC)
/* By then every running startd has sent its ads to a collector that was restarted. */
#define READVERTISE_USEC (6 * USEC_PER_MINUTE)
#define MASTER_LEAD_USEC (30 * USEC_PER_SEC)

static const struct log_rule timed_rules[] = {
    {CONDOR_MASTER_STARTING, "** condor_master (CONDOR_MASTER) STARTING UP"},
    {CONDOR_STARTD_STARTING, "** condor_startd (CONDOR_STARTD) STARTING UP"},
    {CONDOR_COLLECTOR_STARTING, "** condor_collector (CONDOR_COLLECTOR) STARTING UP"},
    {LOG_NOISE, "** condor_"},
    {CONDOR_ALIAS, "DaemonCore: command socket at <%*alias=%h&"},
    {CONDOR_ALIAS, "DaemonCore: private command socket at <%*alias=%h&"},
    {LOG_NOISE, "DaemonCore: "},
    {CONDOR_ANNOUNCED, "Initial update sent"},
    /* slot, host */
    {CONDOR_SLOT_INSERTED, "MachineSlotAd%*Inserting ** \"< %w@%h"},
    {CONDOR_SLOT_INSERTED, "StartdAd%*Inserting ** \"< %w@%h"},
    {CONDOR_INTERVAL, "NEGOTIATOR_INTERVAL = %d sec"},
    {CONDOR_CYCLE_BEGAN, "---%*Started Negotiation Cycle"},
    {CONDOR_CYCLE_ENDED, "---%*Finished Negotiation Cycle"},
    /* job, user, slot, host; a machine with one slot may have no name for it */
    {CONDOR_MATCHED, "Matched %w %u@%*preempting %*> %w@%h$"},
    {CONDOR_MATCHED, "Matched %w %u@%*preempting %*> %h$"},
    {CONDOR_SHADOW, "Started shadow for job %w on %w@%h %*for %u,"},
    {CONDOR_SHADOW, "Started shadow for job %w on %w@%h"},
    {CONDOR_QUEUE_UPDATED, "QmgmtPeer::setEffectiveOwner("},
    {CONDOR_JOB_ARRIVED, "Remote job ID is %w"},
    {CONDOR_STARTER_JOB, "Starting a %*universe job with ID: %w"},
    {CONDOR_PROCESS, "Create_Process succeeded"},
    {LOG_NOISE, "Negotiating for owner"},
    {LOG_NOISE, "Changing state"},
};

static const struct log_rule any_rules[] = {
    /* slot, host, user, job */
    {CONDOR_NOT_ACCEPTED, "Request was NOT accepted for claim %w@%h %*for %u %w"},
    {CONDOR_NOT_ACCEPTED, "Request was NOT accepted for claim %w@%h <%*> %w$"},
    {CONDOR_NOT_CLAIMED, "Resource %w@%h@%*was not claimed by %u@%*removing match"},
    {CONDOR_NOT_CLAIMED, "Resource %w@%h %*was not claimed by %u@%*removing match"},
    {CONDOR_NOT_CLAIMED, "Resource %*was not claimed by %*removing match"},
    {CONDOR_CLAIM_FAILED, "State change: claiming protocol failed"},
    {CONDOR_CLAIM_FAILED, "Claiming protocol failed"},
    {CONDOR_JOB_UNSATISFIED, "Job requirements not satisfied"},
    {CONDOR_SLOT_UNSATISFIED, "Slot requirements not satisfied"},
    {CONDOR_SLOT_UNSATISFIED, "Machine requirements not satisfied"},
};

static const struct log_rule untimed_rules[] = {
    {CONDOR_ANALYSIS_OF, "The Requirements expression for job %d.%d is"},
    {CONDOR_CPUS_REQUESTED, "RequestCpus = %d"},
    {CONDOR_CPUS_REQUESTED, "request_cpus = %d"},
    {CONDOR_CPUS_REQUESTED, "request_cpus=%d"},
    {CONDOR_CPUS_GIVEN, "Cpus = %d$"},
    {CONDOR_CPUS_GIVEN, "CpusProvisioned = %d$"},
    {LOG_NOISE, "-- Schedd: "},
};

/* "(pid:10) ", "(D_ALWAYS) " and "slot1_1: " */
static const char *skip_prefixes(const char *at)
{
    for (;;) {
        const char *end = strchrnul(at, ' ');
        bool is_prefix = (*at == '(' && (end[-1] == ')' || end[-1] == ':')) ||
                         (after_prefix(at, "slot") && end[-1] == ':');
        if (!is_prefix || !*end)
            return at;
        at = end + strspn(end, " \t");
    }
}

/* "001 (012.000.000) TIME Job executing on host" */
static bool recognise_event(struct log_line *line)
{
    if (!log_match(line, line->text, "%d (%d.%d.%d) "))
        return false;
    int64_t event = log_number(line, 0);
    line->kind = event == 0   ? CONDOR_EVENT_SUBMITTED
                 : event == 1 ? CONDOR_EVENT_EXECUTING
                              : LOG_NOISE;
    return true;
}

static bool recognise(struct log_line *line)
{
    static struct log_rules timed = LOG_RULES(timed_rules), any = LOG_RULES(any_rules),
                            untimed = LOG_RULES(untimed_rules);
    const char *at = skip_prefixes(line->text + line->message);
    if (log_match_rules(line, at, &any))
        return true;
    if (line->timed)
        return log_match_rules(line, at, &timed) || recognise_event(line);
    if (claims_find_cpu_test(line)) {
        line->kind = CONDOR_CPUS_COMPARED;
        return true;
    }
    line->kind = CONDOR_FAILED_CONDITION;
    return log_match(line, at, "[%d] 0 %s") || log_match_rules(line, at, &untimed);
}

/* The file that a line is from: which daemon started there last, and a starter's job. */
struct log_file {
    enum condor_kind started;
    int64_t started_usec;
    char *job;
};

struct condor_log {
    struct analysis *analysis;
    struct cycle_log *cycle_log;
    struct claims *claims;
    struct map files, masters;
    int64_t collector_usec;

    int64_t interval_usec, delay_usec, began_usec, ended_usec;
    char *ended_line;
    struct log_tally delayed;

    /* The last job whose execution was logged in whole seconds. */
    char *rough_job;
    int64_t rough_usec;
};

static void *create(struct analysis *analysis)
{
    struct condor_log *log = NEW(struct condor_log);
    *log = (struct condor_log){.analysis = analysis,
                               .cycle_log = cycle_log_new(analysis),
                               .claims = claims_new(analysis),
                               .interval_usec = INTERVAL_USEC,
                               .delay_usec = DELAY_USEC};
    return log;
}

static struct log_file *file_in(struct map *files, const char *key)
{
    return map_ensure(files, key, sizeof(struct log_file));
}

static void file_free(void *value)
{
    struct log_file *file = value;
    free(file->job);
    free(file);
}

/* The master starts the startd, so where its log is at hand the node's timeline begins with it. */
static void take_alias(struct condor_log *log, const struct log_line *line)
{
    const char *host = LOG_FIELD(line, 0);
    const struct log_file *file = file_in(&log->files, LOG_ORIGIN(line));
    if (file->started == CONDOR_MASTER_STARTING) {
        file_in(&log->masters, host)->started_usec = file->started_usec;
    } else if (file->started == CONDOR_STARTD_STARTING) {
        int64_t master = file_in(&log->masters, host)->started_usec;
        cycle_log_daemon_named(log->cycle_log, line, host,
                               line->at_usec - master < MASTER_LEAD_USEC ? master : 0);
    }
}

static void take_slot(struct condor_log *log, const struct log_line *line)
{
    const char *host = LOG_FIELD(line, 1);
    bool carved = strchr(LOG_FIELD(line, 0), '_');
    bool old = line->at_usec - log->collector_usec < READVERTISE_USEC &&
               cycle_log_knows_node(log->cycle_log, host);
    if (!carved && !old)
        cycle_log_node_up(log->cycle_log, line, host);
}

/* The log does not say why a cycle began, but its distance from the one before does. */
static void begin_cycle(struct condor_log *log, const struct log_line *line)
{
    int64_t since = line->at_usec - log->began_usec, pause = line->at_usec - log->ended_usec;
    if (log->ended_usec < log->began_usec && since < COPY_USEC)
        return;
    enum cycle_cause cause = CYCLE_UNKNOWN;
    if (since < SPAN_LIMIT_USEC)
        cause = since >= log->interval_usec - TIMER_SLACK_USEC ? CYCLE_TIMER : CYCLE_ASKED;
    if (pause < log->delay_usec - TIMER_SLACK_USEC)
        log->delay_usec = pause;
    if (cause == CYCLE_ASKED && log->delay_usec == DELAY_USEC &&
        llabs(pause - DELAY_USEC) <= TIMER_SLACK_USEC) {
        log_tally_add_evidence(&log->delayed, log->ended_line);
        log_tally_add(&log->delayed, line, NULL);
    }
    cycle_log_set_earliest_push(log->cycle_log, log->ended_usec + log->delay_usec);
    cycle_log_cycle_began(log->cycle_log, line, cause);
    log->began_usec = line->at_usec;
}

static void place(struct condor_log *log, const struct log_line *line, const char *host)
{
    CLEANUP(strv_done) struct strv nodes = {0};
    strv_add(&nodes, host);
    cycle_log_job_placed(log->cycle_log, line, LOG_FIELD(line, 0), &nodes);
}

static void take_match(struct condor_log *log, const struct log_line *line)
{
    const char *job = LOG_FIELD(line, 0), *host = LOG_FIELD(line, line->field_count - 1);
    CLEANUP(freep)
    char *slot =
        line->field_count == 4 ? xasprintf("%s@%s", LOG_FIELD(line, 2), host) : xstrdup(host);
    int64_t placed = cycle_log_job_placed_at(log->cycle_log, job);
    if (line->at_usec - placed < COPY_USEC)
        return;
    bool again =
        line->at_usec - placed < 2 * log->interval_usec &&
        cycle_log_job_refused(log->cycle_log, line, job, "matched again, with no sign that it ran");
    claims_matched(log->claims, line, job, slot, again);
    place(log, line, host);
}

/* With no match before it, the slot was offered to the schedd directly, or its claim is reused. */
static void take_shadow(struct condor_log *log, const struct log_line *line)
{
    const char *job = LOG_FIELD(line, 0);
    if (line->at_usec - cycle_log_job_placed_at(log->cycle_log, job) > log->interval_usec)
        place(log, line, LOG_FIELD(line, 2));
    cycle_log_task_began(log->cycle_log, job, line->at_usec, TASK_DISPATCHED);
}

static void take_event(struct condor_log *log, const struct log_line *line)
{
    char job[2 * FORMAT_SIZE];
    snprintf(job, sizeof job, "%" PRId64 ".%" PRId64, log_number(line, 1), log_number(line, 2));
    if (line->kind == CONDOR_EVENT_SUBMITTED)
        return cycle_log_job_submitted(log->cycle_log, line, job);
    claims_executing(log->claims, line, job);
    cycle_log_task_began(log->cycle_log, job, line->at_usec,
                         line->precise ? TASK_EXACT : TASK_ROUGH);
    if (!line->precise) {
        replace_string(&log->rough_job, job);
        log->rough_usec = line->at_usec;
    }
}

static void take_timed(struct condor_log *log, const struct log_line *line)
{
    struct log_file *file;
    switch (line->kind) {
    case CONDOR_STARTD_STARTING:
        cycle_log_daemon_started(log->cycle_log, line, line->at_usec);
        /* fall through */
    case CONDOR_MASTER_STARTING:
        file = file_in(&log->files, LOG_ORIGIN(line));
        file->started = line->kind;
        file->started_usec = line->at_usec;
        return;
    case CONDOR_COLLECTOR_STARTING:
        log->collector_usec = line->at_usec;
        return;
    case CONDOR_ALIAS:
        return take_alias(log, line);
    case CONDOR_ANNOUNCED:
        return cycle_log_daemon_announced(log->cycle_log, line);
    case CONDOR_SLOT_INSERTED:
        return take_slot(log, line);
    case CONDOR_INTERVAL:
        log->interval_usec = MIN(log_number(line, 0) * USEC_PER_SEC, USEC_PER_DAY);
        return;
    case CONDOR_CYCLE_BEGAN:
        return begin_cycle(log, line);
    case CONDOR_CYCLE_ENDED:
        log->ended_usec = line->at_usec;
        return replace_string(&log->ended_line, line->text);
    case CONDOR_MATCHED:
        return take_match(log, line);
    case CONDOR_SHADOW:
        return take_shadow(log, line);
    case CONDOR_QUEUE_UPDATED:
        /* The shadow tells the schedd as the job begins, which places it within its second. */
        if (log->rough_job && line->precise && line->at_usec - log->rough_usec < USEC_PER_SEC)
            cycle_log_task_began(log->cycle_log, log->rough_job, line->at_usec, TASK_INFERRED);
        return;
    case CONDOR_JOB_ARRIVED:
        return cycle_log_job_arrived(log->cycle_log, line, LOG_FIELD(line, 0));
    case CONDOR_STARTER_JOB:
        return replace_string(&file_in(&log->files, LOG_ORIGIN(line))->job, LOG_FIELD(line, 0));
    case CONDOR_PROCESS:
        file = file_in(&log->files, LOG_ORIGIN(line));
        if (file->job)
            cycle_log_task_began(log->cycle_log, file->job, line->at_usec, TASK_EXACT);
        return free(TAKE(file->job));
    default:
        return take_event(log, line);
    }
}

static void take(void *self, const struct log_line *line)
{
    struct condor_log *log = self;
    if (line->kind < CONDOR_FIRST_CLAIM)
        return take_timed(log, line);
    if (line->kind == CONDOR_NOT_ACCEPTED)
        cycle_log_job_refused(log->cycle_log, line, LOG_FIELD(line, line->field_count - 1),
                              "the slot refused the claim");
    claims_take(log->claims, line);
}

static void interrupt(void *self)
{
    struct condor_log *log = self;
    cycle_log_forget(log->cycle_log);
    map_done(&log->files, file_free);
    map_done(&log->masters, file_free);
    free(TAKE(log->rough_job));
    log->began_usec = log->ended_usec = log->collector_usec = 0;
}

static void finish(void *self)
{
    static const struct cycle_log_wording wording = {
        .cycle = "the next negotiation cycle",
        .remedy = "A node that joins starts no cycle. Muster runs condor_reschedule as soon as the "
                  "collector has the slot; set NEGOTIATOR_CYCLE_DELAY, NEGOTIATOR_MIN_INTERVAL and "
                  "SCHEDD_MIN_INTERVAL to 1 or 2 so that it is not held.",
        .more = "CollectorLog, NegotiatorLog, SchedLog, the job's event log, and the node's "
                "MasterLog, StartLog and StarterLog; ALL_DEBUG = D_SUB_SECOND adds milliseconds",
    };
    struct condor_log *log = self;
    interrupt(log);
    cycle_log_finish(log->cycle_log, &wording);
    claims_finish(log->claims);
    if (log->delayed.count && log->delay_usec == DELAY_USEC)
        log_tally_prove(&log->delayed,
                        analysis_add_finding(
                            log->analysis, "push_delayed", "Set NEGOTIATOR_CYCLE_DELAY to 1 or 2.",
                            "%s began just 20 s after the last had ended. So a "
                            "submission or condor_reschedule had asked for one sooner, "
                            "and NEGOTIATOR_CYCLE_DELAY held it.",
                            COUNTED(log->delayed.count, "negotiation cycle")));
    log_tally_done(&log->delayed);
    free(log->ended_line);
    free(log);
}

const struct dialect htcondor_dialect = {
    .name = "HTCondor",
    .daemon = "condor",
    .recognise = recognise,
    .create = create,
    .take = take,
    .interrupt = interrupt,
    .finish = finish,
};
