/* A line is "TIME;mask;daemon;class;object;text". The object is its first field, if it has one. */
#include "api/cycle_log.h"
#include "providers/pbs/log_cycles.h"

/* MoM opens its log as it starts, and also every midnight. */
#define OPENING_USEC (30 * USEC_PER_SEC)

static const struct log_rule mom_rules[] = {
    {PBS_LOG_OPENED, "Log opened"},        {PBS_MOM_NAMED, "hostname=%h;"},
    {PBS_MOM_READY, "Mom pid = %d ready"}, {PBS_MOM_ANSWERED, "ReplyHello from server"},
    {PBS_JOB_STARTED, "Started, pid = "},
};

static const struct log_rule server_rules[] = {
    {PBS_NODE_UP, "node up$"},
    {PBS_NODE_UNKNOWN, "is_request, bad attempt to connect from %h:%*tfind"},
    {PBS_JOB_QUEUED, "Job Queued at request of %u@"},
    {PBS_JOB_PLACED, "Job Run at request of %*on exec_vnode (%h:"},
    {PBS_COMMAND, "Scheduler sent command %d"},
};

static const struct log_rule scheduler_rules[] = {
    {PBS_CYCLE_BEGAN, "Starting Scheduling Cycle"},
    {PBS_CYCLE_ENDED, "Leaving Scheduling Cycle"},
    {PBS_CYCLE_TOO_LONG, "Leaving the scheduling cycle: Cycle duration of %d seconds has exceeded "
                         "%*of %d seconds"},
    {PBS_CONSIDERING, "Considering job to run"},
    {PBS_JOB_RUN, "Job run$"},
    {PBS_BUCKET, "Created node bucket"},
};

/* Adds the object as field 0, and the server's name as the last, so that --mask knows them. */
static void add_names(struct log_line *line, const char *const parts[5])
{
    memmove(line->fields + 1, line->fields, line->field_count++ * sizeof *line->fields);
    line->fields[0] = (struct log_field){parts[3] - line->text, parts[4] - parts[3] - 1,
                                         line->kind == PBS_NODE_UP ? 'h' : 'w'};
    if (!log_match(line, parts[1], "Server@%h;") && after_prefix(parts[2], "Job;"))
        log_match(line, parts[3], "%*.%h;");
}

static bool recognise(struct log_line *line)
{
    static struct log_rules mom = LOG_RULES(mom_rules), server = LOG_RULES(server_rules),
                            scheduler = LOG_RULES(scheduler_rules);
    const char *at = line->text + line->message, *parts[5];
    if (!line->timed || *at != ';')
        return false;
    line->kind = LOG_NOISE;
    if (at[1] >= 'A' && at[1] <= 'Z' && at[2] == ';')
        return true; /* an accounting record */
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (!(at = strchr(at, ';')) || !(parts[i] = ++at))
            return false;

    const char *text = parts[4] + strspn(parts[4], " ");
    if (after_prefix(parts[1], "pbs_mom;"))
        log_match_rules(line, text, &mom);
    else if (after_prefix(parts[1], "Server@"))
        log_match_rules(line, text, &server);
    else if (!log_match_rules(line, text, &scheduler) && after_prefix(parts[1], "pbs_sched;"))
        line->kind = PBS_SCHEDULER_OTHER;
    line->vague = line->kind == PBS_SCHEDULER_OTHER;
    if (line->kind != LOG_NOISE)
        add_names(line, parts);
    return true;
}

struct pbs_log {
    struct analysis *analysis;
    struct cycle_log *cycle_log;
    struct cycles *cycles;
    struct map opened; /* when, by origin */
    struct log_tally unknown_nodes;
    /* Server and scheduler both log a cycle's start; this is the one still without the other. */
    enum pbs_kind unpaired;
    int64_t unpaired_usec;
};

static void *create(struct analysis *analysis)
{
    struct pbs_log *log = NEW(struct pbs_log);
    log->analysis = analysis;
    log->cycle_log = cycle_log_new(analysis);
    log->cycles = cycles_new(analysis);
    return log;
}

static void begin_cycle(struct pbs_log *log, const struct log_line *line)
{
    enum cycle_cause cause = CYCLE_UNKNOWN;
    if (line->kind == PBS_COMMAND) {
        int64_t command = log_number(line, 1);
        if (command == PBS_COMMAND_RESTART)
            return;
        cause = command == PBS_COMMAND_TIMER  ? CYCLE_TIMER
                : command == PBS_COMMAND_PUSH ? CYCLE_PUSH
                                              : CYCLE_EVENT;
    }
    if (log->unpaired && log->unpaired != line->kind &&
        line->at_usec - log->unpaired_usec <= USEC_PER_SEC) {
        if (cause)
            cycle_log_set_cycle_cause(log->cycle_log, cause);
        log->unpaired = 0;
        return;
    }
    cycle_log_cycle_began(log->cycle_log, line, cause);
    log->unpaired = line->kind;
    log->unpaired_usec = line->at_usec;
}

/* "(node1:ncpus=1)+(node2[0]:ncpus=1+node2[1]:ncpus=1)" */
static void place(struct pbs_log *log, const struct log_line *line)
{
    CLEANUP(strv_done) struct strv nodes = {0};
    for (const char *at = line->text + line->fields[1].at; *at; at += strspn(at, "+(")) {
        CLEANUP(freep) char *name = xstrndup(at, strcspn(at, ":[)"));
        if (text_is_name(name) && !strv_contains(&nodes, name))
            strv_add(&nodes, name);
        at = strchrnul(at, '+');
    }
    if (nodes.count)
        cycle_log_job_placed(log->cycle_log, line, LOG_FIELD(line, 0), &nodes);
}

static void take_mom(struct pbs_log *log, const struct log_line *line)
{
    int64_t *opened = map_ensure(&log->opened, LOG_ORIGIN(line), sizeof *opened);
    switch (line->kind) {
    case PBS_LOG_OPENED:
        *opened = line->at_usec;
        return;
    case PBS_MOM_NAMED:
        return cycle_log_daemon_named(log->cycle_log, line, LOG_FIELD(line, 1), 0);
    case PBS_MOM_READY:
        return cycle_log_daemon_started(
            log->cycle_log, line, line->at_usec - *opened < OPENING_USEC ? *opened : line->at_usec);
    case PBS_MOM_ANSWERED:
        return cycle_log_daemon_announced(log->cycle_log, line);
    default:
        cycle_log_job_arrived(log->cycle_log, line, LOG_FIELD(line, 0));
        cycle_log_task_began(log->cycle_log, LOG_FIELD(line, 0), line->at_usec, TASK_EXACT);
    }
}

static void take(void *self, const struct log_line *line)
{
    struct pbs_log *log = self;
    if (line->kind == PBS_COMMAND || line->kind == PBS_CYCLE_BEGAN)
        begin_cycle(log, line);
    if (line->kind >= PBS_COMMAND)
        cycles_take(log->cycles, line);
    else if (line->kind == PBS_NODE_UP)
        cycle_log_node_up(log->cycle_log, line, LOG_FIELD(line, 0));
    else if (line->kind == PBS_NODE_UNKNOWN)
        log_tally_add(&log->unknown_nodes, line, LOG_FIELD(line, 1));
    else if (line->kind == PBS_JOB_QUEUED)
        cycle_log_job_submitted(log->cycle_log, line, LOG_FIELD(line, 0));
    else if (line->kind == PBS_JOB_PLACED)
        place(log, line);
    else
        take_mom(log, line);
}

static void interrupt(void *self)
{
    struct pbs_log *log = self;
    cycle_log_forget(log->cycle_log);
    cycles_interrupt(log->cycles);
    map_done(&log->opened, free);
    log->unpaired = 0;
}

static void finish(void *self)
{
    static const struct cycle_log_wording wording = {
        .cycle = "the next scheduling cycle",
        .remedy = "A node that joins starts no cycle, and scheduler_iteration is 600 s by default. "
                  "Muster asks for a cycle as soon as the server shows the node free.",
        .more = "server_logs, sched_logs and the node's mom_logs; PBS_LOG_HIGHRES_TIMESTAMP=1 in "
                "pbs.conf adds microseconds",
    };
    struct pbs_log *log = self;
    cycle_log_finish(log->cycle_log, &wording);
    cycles_finish(log->cycles);
    struct log_tally *unknown = &log->unknown_nodes;
    if (unknown->count)
        log_tally_prove(unknown, analysis_add_finding(
                                     log->analysis, "node_unknown",
                                     "Create the node on the server before MoM starts.",
                                     "The server turned away a MoM that it had no node for, %s "
                                     "(%s). MoM waits longer before each new try.",
                                     COUNTED(unknown->count, "time"),
                                     log_tally_subjects(log->analysis, unknown)));
    log_tally_done(unknown);
    map_done(&log->opened, free);
    free(log);
}

const struct dialect pbs_dialect = {
    .name = "PBS",
    .daemon = "pbs_",
    .recognise = recognise,
    .create = create,
    .take = take,
    .interrupt = interrupt,
    .finish = finish,
};
