#include "hub/scheduler/jobs.h"

#include "base/hostlist.h"
#include "hub/control/local_server.h"
#include "hub/scheduler/poller.h"
#include "io/log.h"

#define TICK_USEC (250 * USEC_PER_MSEC)
#define JOBS_LIMIT 200000

static void job_free(void *arg)
{
    struct waiting_job *job = arg;
    free(job->id);
    free(job->label);
    free(job->hostlist);
    free(job->nodes);
    free(job);
}

static void emit(struct jobs *jobs, const struct waiting_job *job, enum event_kind kind,
                 int64_t at_usec, const struct node *node, json_t *data)
{
    hub_emit(jobs->hub, &(struct event){.kind = kind,
                                        .at_usec = at_usec,
                                        .node = node ? node->name : NULL,
                                        .job = job->id,
                                        .attempt = job->attempt,
                                        .data = data});
}

const char *jobs_gate_kind(const struct jobs *jobs, const struct waiting_job *job)
{
    return job->held                                              ? "hold"
           : !job->excluded && (job->gate || jobs->plugin_adopts) ? "nudge"
                                                                  : "none";
}

static void mark_cold(struct jobs *jobs, struct waiting_job *job)
{
    if (job->cold)
        return;
    job->cold = true;
    job->informed = false; /* so that job_info follows job_wait */
    emit(jobs, job, EVENT_JOB_WAIT, job->allocated_wall_usec, NULL,
         json_pack("{s:o, s:s, s:s}", "label", json_text(job->label, 64), "nodes", job->hostlist,
                   "gate", jobs_gate_kind(jobs, job)));
}

static void detach_gate(struct waiting_job *job)
{
    job->gate = NULL;
    job->held = false;
}

static void let_go(struct waiting_job *job)
{
    if (job->gate)
        peer_order(job->gate, "drop", job->id, job->attempt);
    if (job->held)
        job->let_go_wall_usec = clock_wall_usec();
    detach_gate(job);
}

static void forget(struct jobs *jobs, struct waiting_job *job)
{
    let_go(job);
    job_free(map_remove(&jobs->waiting, job->id));
}

static void record_release(struct jobs *jobs, struct waiting_job *job, const char *by,
                           int64_t wall_usec)
{
    int64_t now_usec = clock_monotonic_usec();
    for (size_t i = 0; i < job->node_count; i++)
        job->nodes[i]->released_usec = now_usec;
    if (!job->cold)
        return;
    const struct node *last = release_last_node(job);
    log_about(LOG_INFO, last->name, job->id, "job %s released by %s: %s is up", job->label, by,
              last->name);
    emit(jobs, job, EVENT_JOB_RELEASE, wall_usec, last, json_pack("{s:s}", "by", by));
}

static void release(struct jobs *jobs, struct waiting_job *job)
{
    int64_t wall_usec = clock_wall_usec();
    peer_order(job->gate ? job->gate : jobs->plugin, "release", job->id, job->attempt);
    detach_gate(job);
    job->releases++;
    job->released_wall_usec = wall_usec;
    job->released_usec = clock_monotonic_usec();
    record_release(jobs, job, release_last_node(job)->up_by_push ? "push" : "poll", wall_usec);
}

void jobs_decide(struct jobs *jobs)
{
    const struct hub *hub = jobs->hub;
    struct release_view view = {
        .now_usec = clock_monotonic_usec(),
        .wall_usec = clock_wall_usec(),
        .nodes_seen_usec = hub->nodes_seen_usec,
        .nodes_answered_usec = hub->looker->nodes.answered_usec,
        .jobs_answered_usec = hub->looker->jobs.answered_usec,
        .max_wait_usec = hub->settings.max_wait_usec,
        .can_adopt = jobs->plugin_adopts,
        .needs_partition = hub->settings.partitions.count,
    };
    struct waiting_job *job;
    MAP_FOREACH(job, &jobs->waiting) {
        if (!job->cold && release_is_cold(job, &view))
            mark_cold(jobs, job);
        enum release_verdict verdict = release_decide(job, &view);
        if (verdict == RELEASE_NOW)
            release(jobs, job);
        if (verdict == RELEASE_LET_GO && !job->excluded)
            log_about(LOG_WARNING, NULL, job->id,
                      "job %s is left to the scheduler: it reached max_wait, or the scheduler does "
                      "not answer",
                      job->label);
        if (verdict == RELEASE_LET_GO)
            let_go(job);
        if (verdict == RELEASE_NOW && !job->cold)
            forget(jobs, job);
    }
    if (jobs->waiting.count)
        timer_start(&jobs->tick, TICK_USEC);
}

static void on_tick(void *jobs)
{
    jobs_decide(jobs);
}

static bool place(struct jobs *jobs, struct waiting_job *job, const char *hostlist)
{
    CLEANUP(strv_done) struct strv names = {0};
    if (hostlist_expand(hostlist, &names, NULL) < 0 || !names.count)
        return false;
    replace_string(&job->hostlist, hostlist);
    job->nodes = xreallocarray(job->nodes, names.count, sizeof *job->nodes);
    job->node_count = names.count;
    for (size_t i = 0; i < names.count; i++)
        job->nodes[i] = node_find_or_add(jobs->hub, names.items[i]);
    return true;
}

static struct waiting_job *add(struct jobs *jobs, const struct gate_wait *wait)
{
    struct waiting_job *job = NEW(struct waiting_job);
    *job = (struct waiting_job){
        .id = xstrdup(wait->id),
        .label = xstrdup(wait->label),
        .attempt = wait->attempt,
        .excluded = jobs->hub->settings.mode == HUB_OBSERVE,
        .allocated_wall_usec = wait->allocated_wall_usec,
        .arrived_usec = clock_monotonic_usec(),
    };
    if (jobs->waiting.count >= JOBS_LIMIT || !place(jobs, job, wait->hostlist)) {
        job_free(job);
        return NULL;
    }
    job->confirmed_usec = job->arrived_usec - MAX(clock_wall_usec() - wait->allocated_wall_usec, 0);
    map_put(&jobs->waiting, job->id, job);
    timer_start_within(&jobs->tick, TICK_USEC);
    looker_job_arrived(jobs->hub->looker, !wait->cold);
    return job;
}

/* The hub learns of it by looking, so the time is the latest at which it can have happened. */
static void record_own_start(struct jobs *jobs, struct waiting_job *job,
                             const struct scheduler_job *seen)
{
    int64_t latest_usec = clock_wall_usec();
    if (seen->started_usec > job->allocated_wall_usec)
        latest_usec = MIN(latest_usec, seen->started_usec + USEC_PER_SEC);
    int64_t since_let_go_usec = latest_usec - job->let_go_wall_usec;
    bool by_timeout = since_let_go_usec >= 0 && since_let_go_usec < USEC_PER_SEC + TICK_USEC;
    record_release(jobs, job, by_timeout ? "timeout" : "pass",
                   by_timeout ? job->let_go_wall_usec : latest_usec);
}

static void record_end(struct jobs *jobs, const struct waiting_job *job, enum departure how,
                       const struct scheduler_job *seen)
{
    static const char *const outcomes[] = {[DEPARTED_FAILED] = "failed",
                                           [DEPARTED_CANCELLED] = "cancelled",
                                           [DEPARTED_UNKNOWN] = "unknown"};
    const struct node *node = how == DEPARTED_FAILED ? release_failed_node(job) : NULL;
    const char *reason = node ? (node->failure ? node->failure : node->reason) : NULL;
    if (!reason && seen && how == DEPARTED_FAILED)
        reason = seen->state == JOB_FAILED ? seen->reason : "requeued while it waited";
    log_about(LOG_INFO, node ? node->name : NULL, job->id, "job %s waits no more: %s", job->label,
              reason ? reason : outcomes[how]);
    emit(jobs, job, EVENT_JOB_END, 0, node,
         json_pack("{s:s, s:s, s:o}", "nodes", job->hostlist, "outcome", outcomes[how], "reason",
                   json_text(reason, 512)));
}

static void note_requeue(const struct waiting_job *job, int64_t usec)
{
    for (size_t i = 0; i < job->node_count; i++)
        job->nodes[i]->requeued_usec = MAX(job->nodes[i]->requeued_usec, usec);
}

static void depart(struct jobs *jobs, struct waiting_job *job, const struct scheduler_job *seen)
{
    if (seen && (seen->attempt > job->attempt || seen->state == JOB_PENDING))
        note_requeue(job, clock_monotonic_usec());
    /* After a takeover, the hub beside the other controller knows what happened. */
    if (job->cold && (job->gate || jobs->hub->in_charge)) {
        enum departure how = release_departure(job, seen);
        /* A release can come a moment after a cancel or a requeue, and then started nothing. */
        if (seen && how == DEPARTED_RAN && !job->releases)
            record_own_start(jobs, job, seen);
        else if (how != DEPARTED_RAN && (seen || !job->releases))
            record_end(jobs, job, how, seen);
    }
    forget(jobs, job);
}

void jobs_gate_waits(struct jobs *jobs, struct peer *gate, const struct gate_wait *wait)
{
    struct waiting_job *job = map_get(&jobs->waiting, wait->id);
    if (job && job->attempt < wait->attempt) {
        depart(jobs, job, &(struct scheduler_job){.attempt = wait->attempt});
        job = NULL;
    }
    if (!job)
        job = add(jobs, wait);
    if (!job || job->attempt != wait->attempt) {
        peer_order(gate, "drop", wait->id, wait->attempt);
        return;
    }
    /* A prolog that runs again, after a restart: the older one must not stay open for ever. */
    if (job->gate != gate)
        let_go(job);
    job->gate = gate;
    job->held = wait->held;
    job->releases = 0;
    job->let_go_wall_usec = 0;
    job->arrived_usec = clock_monotonic_usec();
    if (wait->cold)
        mark_cold(jobs, job);
    if (job->excluded)
        let_go(job);
}

void jobs_gate_gave_up(struct jobs *jobs, const char *id, unsigned attempt, int64_t wall_usec)
{
    struct waiting_job *job = map_get(&jobs->waiting, id);
    if (!job || job->attempt != attempt)
        return;
    if (job->held)
        job->let_go_wall_usec = wall_usec;
    detach_gate(job);
}

void jobs_plugin_state(struct jobs *jobs, struct peer *plugin, bool in_charge, bool adopts)
{
    if (!in_charge && jobs->plugin != plugin)
        return;
    jobs->plugin = in_charge ? plugin : NULL;
    jobs->plugin_adopts = in_charge && adopts;
    jobs->hub->in_charge = in_charge;
    /* What was known of jobs before a restart or a takeover may no longer hold. */
    struct waiting_job *job;
    MAP_FOREACH(job, &jobs->waiting)
        job->confirmed_usec = 0;
    if (in_charge && jobs->hub->scheduler->ask_again)
        jobs->hub->scheduler->ask_again(jobs->hub->scheduler_self);
    if (in_charge)
        looker_discover_jobs(jobs->hub->looker);
}

void jobs_gate_closed(struct jobs *jobs, const struct peer *gate)
{
    jobs_plugin_state(jobs, (struct peer *)gate, false, false);
    struct waiting_job *job;
    MAP_FOREACH(job, &jobs->waiting)
        if (job->gate == gate)
            detach_gate(job);
}

static void inform(struct jobs *jobs, struct waiting_job *job, const struct scheduler_job *seen)
{
    const struct hub *hub = jobs->hub;
    if (job->informed || seen->attempt != job->attempt)
        return;
    /* A requeue stamps the submit time. One from before this hub may have been from any node. */
    if (job->attempt > 1 && seen->submitted_usec < clock_to_wall_usec(jobs->began_usec))
        note_requeue(job, MIN(seen->submitted_usec + USEC_PER_SEC - clock_to_wall_usec(0),
                              jobs->began_usec));
    /* The cluster's name comes a moment after the hub starts. */
    job->informed = hub->cluster_name || seen->state != JOB_WAITING;
    if (hub->settings.partitions.count &&
        !strv_contains(&hub->settings.partitions, seen->partition))
        job->excluded = true;
    if (job->cold && job->informed)
        emit(jobs, job, EVENT_JOB_INFO, 0, NULL,
             json_pack("{s:o, s:o, s:I, s:I}", "cluster", json_text(hub->cluster_name, NAME_LIMIT),
                       "partition", json_text(seen->partition, NAME_LIMIT), "submitted_usec",
                       (json_int_t)seen->submitted_usec, "eligible_usec",
                       (json_int_t)seen->eligible_usec));
}

static struct waiting_job *discover(struct jobs *jobs, const struct scheduler_job *seen)
{
    if (seen->state != JOB_WAITING || !jobs->hub->in_charge)
        return NULL;
    return add(jobs,
               &(struct gate_wait){.id = seen->id,
                                   .label = seen->label,
                                   .hostlist = seen->nodes,
                                   .attempt = seen->attempt,
                                   .allocated_wall_usec = seen->started_usec ? seen->started_usec
                                                                             : clock_wall_usec()});
}

void jobs_update(struct jobs *jobs, const struct scheduler_job *seen, int64_t looked_usec)
{
    struct waiting_job *job = map_get(&jobs->waiting, seen->id);
    if (job && job->arrived_usec > looked_usec)
        return;
    if (job && (seen->state != JOB_WAITING || seen->attempt != job->attempt)) {
        inform(jobs, job, seen);
        depart(jobs, job, seen);
        job = NULL;
    }
    if (!job && !(job = discover(jobs, seen)))
        return;
    job->confirmed_usec = looked_usec;
    inform(jobs, job, seen);
    /* A job that outlives the loss of a node waits for the rest. */
    if (!streq(job->hostlist, seen->nodes) && !place(jobs, job, seen->nodes))
        let_go(job);
}

void jobs_list_departed(struct jobs *jobs, int64_t looked_usec, struct strv *ids)
{
    struct waiting_job *job;
    MAP_FOREACH(job, &jobs->waiting) {
        if (job->arrived_usec > looked_usec || job->confirmed_usec >= looked_usec)
            continue;
        if (!job->cold)
            forget(jobs, job);
        else
            strv_add(ids, job->id);
    }
}

void jobs_forget_purged(struct jobs *jobs, const struct strv *ids, int64_t looked_usec)
{
    STRV_FOREACH(id, ids) {
        struct waiting_job *job = map_get(&jobs->waiting, id);
        if (job && job->arrived_usec <= looked_usec && job->confirmed_usec < looked_usec)
            depart(jobs, job, NULL);
    }
}

struct jobs *jobs_new(struct hub *hub)
{
    struct jobs *jobs = NEW(struct jobs);
    jobs->hub = hub;
    jobs->began_usec = clock_monotonic_usec();
    timer_init(&jobs->tick, hub->loop, on_tick, jobs);
    return jobs;
}

/* Holds are left as they are: the gates keep them for a restart, and then end them spread out. */
void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    map_done(&jobs->waiting, job_free);
    timer_done(&jobs->tick);
    free(jobs);
}
