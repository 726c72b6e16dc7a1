/* Everything else that delays or fails a start, each as a tally of the lines that prove it. */
#include <time.h>

#include "providers/slurm/logs/state.h"

/* Slurm's power thread usually needs a second, or a few just after a restart. */
#define SLOW_WAKE_USEC (5 * USEC_PER_SEC)

/* Words in a reason that a cloud or a site's ResumeProgram gave; the first that is found counts. */
static const struct keyword {
    const char *word;
    enum trouble trouble;
} keywords[] = {
    {"disk quota", TROUBLE_COUNT},
    {"quota", TROUBLE_QUOTA},
    {"LimitExceeded", TROUBLE_QUOTA},
    {"CountExceeded", TROUBLE_QUOTA},
    {"RESOURCE_POOL_EXHAUSTED", TROUBLE_STOCKOUT},
    {"not have enough resources", TROUBLE_STOCKOUT},
    {"stockout", TROUBLE_STOCKOUT},
    {"stock-out", TROUBLE_STOCKOUT},
    {"capacity", TROUBLE_STOCKOUT},
    {"MIN_COUNT_NOT_REACHED", TROUBLE_STOCKOUT},
    {"AllocationFailed", TROUBLE_STOCKOUT},
    {"SkuNotAvailable", TROUBLE_STOCKOUT},
    {"ResumeTimeout", TROUBLE_TIMEOUT},
    {"GCP Error", TROUBLE_BOOT},
    {"when resuming", TROUBLE_BOOT},
    {"resume fail", TROUBLE_BOOT},
    {"failed to resume", TROUBLE_BOOT},
    {"bootstrap", TROUBLE_BOOT},
    {"boot failed", TROUBLE_BOOT},
};

/* A finding reads "BEFORE N times (SUBJECTS). AFTER". */
static const struct wording {
    const char *kind, *before, *after, *remedy;
} wordings[TROUBLE_COUNT] = {
    [TROUBLE_TIMEOUT] = {"resume_timeout", "A node did not come up within ResumeTimeout",
                         "Its jobs waited all that time, and the log does not say why.",
                         "Read ResumeProgram's log and the node's console. Muster fails a boot as "
                         "soon as the cloud or a check does, with the reason."},
    [TROUBLE_QUOTA] =
        {"quota", "The cloud refused a node for a quota", "",
         "Raise the quota that the lines name, or define no more nodes than it allows."},
    [TROUBLE_STOCKOUT] = {"stockout", "The cloud had no capacity for a node", "",
                          "Offer more zones or machine types, or reserve capacity."},
    [TROUBLE_BOOT] = {"boot_failed", "A node was given up while it was being powered up", "",
                      "The lines give the reason; ResumeProgram's log will have more."},
    [TROUBLE_INVALID] =
        {"invalid_registration", "slurmctld found a node's registration invalid",
         "The node has less than slurm.conf promises, so it takes no jobs.",
         "Compare `slurmd -C` on the node with its line in slurm.conf; RealMemory is "
         "the usual difference. SlurmctldDebug=debug logs the figures."},
    [TROUBLE_GPU] = {"missing_gpu", "A GPU that is configured was not there when slurmd started",
                     "",
                     "Load the driver and make the devices before slurmd starts, for example by "
                     "ordering it after nvidia-persistenced."},
    [TROUBLE_THROTTLED] = {"resume_rate", "ResumeRate held back nodes that jobs were waiting for",
                           "", "Raise ResumeRate, or set it to 0 for no limit."},
    [TROUBLE_SLOW_WAKE] = {"slow_wake", "ResumeProgram ran more than 5 s after a job's allocation",
                           "",
                           "Lower power_save_interval and power_save_min_interval in "
                           "SlurmctldParameters, and check ResumeRate."},
    [TROUBLE_REQUEUE_DELAY] =
        {"requeue_delay", "A job whose node failed stayed pending for 120 s or more",
         "Slurm holds a requeued job that long by default, even with nodes free.",
         "Lower requeue_delay in SchedulerParameters, or on older releases "
         "cred_expire in AuthInfo. Muster lifts the delay after a failed boot."},
    [TROUBLE_BOUNCING] =
        {"job_bouncing", "Jobs bounced between nodes, requeued for a node's failure", "",
         "What fails on one node fails on the next: mend the first reason of their "
         "attempts, which --job shows."},
    [TROUBLE_UNRESOLVED] =
        {"name_resolution", "A name did not resolve", "",
         "Give cloud nodes an address with `scontrol update NodeAddr=` or "
         "SlurmctldParameters=cloud_reg_addrs, or have DNS ready before slurmd."},
    [TROUBLE_SKEW] =
        {"clock_skew", "MUNGE refused a credential as too old or from the future",
         "Two hosts' clocks disagree, or the message was held up for minutes.",
         "Start slurmd after time-sync.target, and check the time service on both hosts."},
    [TROUBLE_UNASKED] = {"outside_power_saving", "A node booted without Slurm having asked for it",
                         "Slurm ignores such a boot, or takes the node out of use.",
                         "Let ResumeProgram start nodes, or use `scontrol update State=POWER_UP`. "
                         "`slurmd -b` makes an earlier boot count."},
    [TROUBLE_POWER_OFF] = {"power_saving_disabled", "slurmctld turned power saving off",
                           "No node is powered up, so jobs for cloud nodes never start.",
                           "Mend the setting that the line names (the program must exist, and be "
                           "executable by SlurmUser), and restart slurmctld."},
    [TROUBLE_UNREGISTERED] = {"registration_failed", "slurmd could not reach slurmctld",
                              "Its pause before the next try doubles each time.",
                              "Start slurmd once the network, munged and the controller answer."},
};

static enum trouble classify(const char *reason)
{
    for (size_t i = 0; i < ARRAY_LEN(keywords); i++)
        if (strcasestr(reason, keywords[i].word))
            return keywords[i].trouble;
    return TROUBLE_COUNT;
}

static const struct cause *latest_cause(const struct log_node *node)
{
    return &node->causes[ARRAY_LEN(node->causes) - 1];
}

static void add_cause(struct log_node *node, const struct log_line *line, struct cause cause)
{
    const struct cause *latest = latest_cause(node);
    if (!line->timed ||
        (streq(latest->text, cause.text) && line->at_usec - latest->at_usec < COPY_USEC))
        return;
    struct seen_start *start = TAKE(node->unexplained);
    if (start && line->at_usec - start->at_usec[MARK_ENDED] < COPY_USEC)
        replace_string(&start->reason, cause.text);
    free(node->causes[0].text);
    memmove(node->causes, node->causes + 1, sizeof node->causes - sizeof *node->causes);
    cause.at_usec = line->at_usec;
    cause.text = xstrdup(cause.text);
    node->causes[ARRAY_LEN(node->causes) - 1] = cause;
}

static void take_reason(struct slurm_log *log, const struct log_line *line)
{
    struct log_node *node = slurm_node(log, LOG_FIELD(line, 0));
    char *reason = (char *)LOG_FIELD(line, 1);
    enum trouble trouble = classify(reason);
    bool booting = node->woken_usec > MAX(node->up_usec, latest_cause(node)->at_usec) &&
                   line->at_usec - node->woken_usec < log->span_limit_usec;
    bool of_boot = trouble != TROUBLE_COUNT;
    if (!of_boot && booting)
        trouble = TROUBLE_BOOT;
    if (trouble != TROUBLE_COUNT)
        log_tally_add(&log->troubles[trouble], line, node->name);
    add_cause(node, line, (struct cause){0, reason, of_boot ? trouble : TROUBLE_BOOT, of_boot});
}

/* Slurm also lets the time run out for a node that was given up long before, with a reason. */
static void take_timeout(struct slurm_log *log, const struct log_line *line)
{
    struct log_node *node = slurm_node(log, LOG_FIELD(line, 0));
    int64_t timeout = log_number(line, 1) * USEC_PER_SEC;
    log->span_limit_usec = MAX(log->span_limit_usec, MIN(timeout, USEC_PER_DAY) + USEC_PER_MINUTE);
    int64_t since = MAX(line->at_usec - timeout - PASS_USEC, node->woken_usec);
    bool explained = false;
    for (const struct cause *it = node->causes; it <= latest_cause(node); it++)
        explained |= it->of_boot && it->trouble != TROUBLE_TIMEOUT && it->at_usec >= since;
    if (!explained && log_tally_add(&log->troubles[TROUBLE_TIMEOUT], line, node->name))
        log->timeout_usec = timeout;
    char text[LOG_FIELD_SIZE];
    snprintf(text, sizeof text, "not resumed by ResumeTimeout(%" PRId64 ")", log_number(line, 1));
    add_cause(node, line, (struct cause){0, text, TROUBLE_TIMEOUT, true});
}

/* Some ResumePrograms put the cloud's error in the job's comment. */
static void take_comment(struct slurm_log *log, const struct log_line *line)
{
    struct job_id id;
    const char *comment = LOG_FIELD(line, 0);
    enum trouble trouble = classify(comment);
    if (trouble == TROUBLE_COUNT || !line->timed || !job_table_read_id(&log->jobs, line, 1, &id))
        return;
    log_tally_add_evidence(&log->troubles[trouble], line->text);
    struct log_job *job = job_table_find(&log->jobs, id.raw);
    if (job && !job->ended_usec && !job->cause.text)
        job->cause = (struct cause){line->at_usec, xstrdup(comment), trouble, true};
}

static void take_invalid(struct slurm_log *log, const struct log_line *line)
{
    struct log_node *node = slurm_node(log, LOG_FIELD(line, 0));
    const char *detail = LOG_FIELD(line, 1);
    const struct cause *latest = latest_cause(node);
    enum trouble trouble = strcasestr(detail, "gres/gpu") ? TROUBLE_GPU : TROUBLE_INVALID;
    /* One registration is refused in several lines. */
    if (latest->trouble == TROUBLE_INVALID && line->at_usec - latest->at_usec < COPY_USEC) {
        log_tally_add_evidence(&log->troubles[TROUBLE_INVALID], line->text);
        return;
    }
    log_tally_add(&log->troubles[TROUBLE_INVALID], line, node->name);
    if (trouble == TROUBLE_GPU)
        log_tally_add(&log->troubles[TROUBLE_GPU], line, node->name);
    CLEANUP(freep)
    char *text = xasprintf("invalid registration%s%s%s", *detail ? ": " : "",
                           strstr(line->text, " has low ") ? "low " : "", detail);
    add_cause(node, line, (struct cause){0, text, TROUBLE_INVALID, false});
}

/* The two lines after MUNGE's refusal give both hosts' times, in one zone. */
static void take_credential(struct slurm_log *log, const struct log_line *line)
{
    struct tm parsed = {0};
    if (!log->skewed || llabs(line->at_usec - log->skewed_usec) >= COPY_USEC ||
        !strptime(LOG_FIELD(line, 0), "%a %b %d %T %Y", &parsed))
        return;
    int64_t usec = timegm(&parsed) * USEC_PER_SEC;
    log_tally_add_evidence(&log->troubles[TROUBLE_SKEW], line->text);
    if (line->kind == SLURM_ENCODED) {
        log->encoded_usec = usec;
    } else if (log->encoded_usec) {
        log->skew_usec = MAX(log->skew_usec, llabs(usec - log->encoded_usec));
        log->encoded_usec = 0;
        log->skewed = false;
    }
}

/* slurmd waits about 20 s for a device, and then gives up in another line. */
static void take_gpu(struct slurm_log *log, const struct log_line *line)
{
    struct log_tally *tally = &log->troubles[TROUBLE_GPU];
    if (line->kind == SLURM_GPU_AWAITED)
        log->gpu_awaited_usec = line->at_usec;
    if (line->kind == SLURM_GPU_MISSING && tally->count &&
        line->at_usec - log->gpu_awaited_usec < PASS_USEC)
        log_tally_add_evidence(tally, line->text);
    else
        log_tally_add(tally, line, LOG_HOST(line));
}

void trouble_take(struct slurm_log *log, const struct log_line *line)
{
    struct log_tally *troubles = log->troubles;
    switch (line->kind) {
    case SLURM_NODE_REASON:
        return take_reason(log, line);
    case SLURM_TIMED_OUT:
        return take_timeout(log, line);
    case SLURM_JOB_COMMENT:
        return take_comment(log, line);
    case SLURM_INVALID:
        return take_invalid(log, line);
    case SLURM_ENCODED:
    case SLURM_DECODED:
        return take_credential(log, line);
    case SLURM_NOT_RESPONDING:
        return add_cause(slurm_node(log, LOG_FIELD(line, 0)), line,
                         (struct cause){0, "not responding", TROUBLE_BOOT, false});
    case SLURM_THROTTLED:
        log->throttled_usec = line->at_usec;
        log_tally_add(&troubles[TROUBLE_THROTTLED], line, NULL);
        return;
    case SLURM_SKEWED:
        log->skewed = true;
        log->skewed_usec = line->at_usec;
        log_tally_add(&troubles[TROUBLE_SKEW], line, NULL);
        return;
    case SLURM_UNASKED:
    case SLURM_UNRESOLVED:
        log_tally_add(&troubles[line->kind == SLURM_UNASKED ? TROUBLE_UNASKED : TROUBLE_UNRESOLVED],
                      line, LOG_FIELD(line, 0));
        return;
    case SLURM_POWER_OFF:
        log_tally_add(&troubles[TROUBLE_POWER_OFF], line, NULL);
        return;
    case SLURM_GPU_AWAITED:
    case SLURM_GPU_MISSING:
        return take_gpu(log, line);
    default:
        log_tally_add(&troubles[TROUBLE_UNREGISTERED], line, LOG_HOST(line));
    }
}

void trouble_check_wake(struct slurm_log *log, const struct log_job *job,
                        const struct log_node *node)
{
    int64_t wake = node->woken_usec - job->allocated_usec;
    if (wake <= SLOW_WAKE_USEC)
        return;
    bool throttled = node->throttled_usec >= job->allocated_usec;
    struct log_tally *tally = &log->troubles[throttled ? TROUBLE_THROTTLED : TROUBLE_SLOW_WAKE];
    tally->cost_usec += wake;
    log_tally_add_evidence(tally, job->line);
    log_tally_add_evidence(tally, node->wake_line);
    if (throttled)
        return;
    tally->count++;
    log_tally_add_subject(tally, node->name);
    log->slowest_wake_usec = MAX(log->slowest_wake_usec, wake);
}

static void report(struct slurm_log *log, enum trouble trouble)
{
    const struct wording *wording = &wordings[trouble];
    struct log_tally *tally = &log->troubles[trouble];
    const char *subjects = log_tally_subjects(log->analysis, tally), *figure = NULL, *measure = "";
    int64_t usec = 0;
    if (trouble == TROUBLE_TIMEOUT)
        figure = "timeout", measure = " The timeout is ", usec = log->timeout_usec;
    else if (trouble == TROUBLE_SLOW_WAKE)
        figure = "longest", measure = " The longest took ", usec = log->slowest_wake_usec;
    else if (trouble == TROUBLE_SKEW)
        figure = "skew", measure = " The two times differ by up to ", usec = log->skew_usec;

    struct seen_finding *finding = analysis_add_finding(
        log->analysis, wording->kind, wording->remedy, "%s, %s%s%s%s.%s%s%s%s%s", wording->before,
        tally->count > 1 ? COUNTED(tally->count, "time") : "once",
        !*subjects                    ? ""
        : trouble == TROUBLE_BOUNCING ? " (job "
                                      : " (",
        subjects, *subjects ? ")" : "", *wording->after ? " " : "", wording->after,
        usec ? measure : "", usec ? FORMAT_DURATION(usec) : "", usec ? "." : "");
    log_tally_prove(tally, finding);
    if (usec)
        finding_add_seconds(finding, figure, usec);
}

void trouble_finish(struct slurm_log *log)
{
    for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
        if (log->troubles[trouble].evidence.count)
            report(log, trouble);
        log_tally_done(&log->troubles[trouble]);
    }
}
