/* A request that comes before the scheduler sees the node is lost, and restarts the scheduler's own
 * timer. So a node is first AWAITED, and one request serves every node that is up by then.
 *
 *   WANTED --request--> ASKED --delivered--> SETTLING --pause--> CHECKING --> SETTLED
 *      ^----- failed -----'                                         |      has a job, or none waits
 *      '---------------------- idle, while jobs wait ---------------'
 *
 * After REQUEST_LIMIT requests the node is left to that timer, and the cause is told. */
#include "hub/scheduler/cycle.h"

#include "base/hostlist.h"
#include "hub/scheduler/actuator.h"
#include "hub/scheduler/cycle_starts.h"
#include "io/log.h"

#define REQUEST_LIMIT 3
#define REQUEST_GAP_USEC (200 * USEC_PER_MSEC)
#define RETRY_USEC (2 * USEC_PER_SEC)
#define CHECK_GAP_USEC USEC_PER_SEC
#define CHECK_BATCH_LIMIT 500
#define AWAIT_USEC USEC_PER_MINUTE
#define POLL_GAP_USEC USEC_PER_SEC
#define NAMES_LIMIT 1024

/* Together they outlast the 25 s for which HTCondor may put a request off. */
static const int64_t settle_usec[REQUEST_LIMIT] = {3 * USEC_PER_SEC, 6 * USEC_PER_SEC,
                                                   20 * USEC_PER_SEC};

/* Requests and checks each run one at a time, and neither waits for the other. */
struct lane {
    struct timer timer;
    bool busy;
    int64_t free_usec; /* monotonic */
};

struct cycle {
    struct hub *hub;
    struct cycle_starts *starts;
    struct lane requesting, checking;
    struct timer poll;
    char *asked_for;
    int64_t asked_usec; /* wall clock */
    unsigned pending;
    char *pending_cause;
    uint64_t requests, given_up;
    char *failure; /* of the latest request, or NULL */
};

static void wake(struct lane *lane, int64_t due_usec)
{
    if (!lane->busy)
        timer_start_within(&lane->timer,
                           MAX(MAX(due_usec, lane->free_usec) - clock_monotonic_usec(), 0));
}

static void move(struct cycle *cycle, struct arrival *arrival, enum arrival_stage stage,
                 int64_t delay_usec)
{
    arrival->stage = stage;
    arrival->due_usec = clock_monotonic_usec() + delay_usec;
    if (stage == ARRIVAL_WANTED || stage == ARRIVAL_SETTLING)
        wake(stage == ARRIVAL_WANTED ? &cycle->requesting : &cycle->checking, arrival->due_usec);
}

/* Moves the nodes that are due on to the next stage, and gives their names; or else NULL. */
static char *take_due(struct cycle *cycle, struct lane *lane, enum arrival_stage stage,
                      enum arrival_stage next, size_t limit)
{
    int64_t now = clock_monotonic_usec();
    CLEANUP(strv_done) struct strv names = {0};
    struct node *node;
    MAP_FOREACH(node, &cycle->hub->model.nodes) {
        struct arrival *arrival = &node->arrival;
        if (arrival->stage != stage)
            continue;
        if (arrival->due_usec > now || names.count == limit) {
            wake(lane, arrival->due_usec);
            continue;
        }
        arrival->stage = next;
        strv_add(&names, node->name);
    }
    lane->busy = names.count;
    if (lane->busy)
        timer_stop(&lane->timer);
    return lane->busy ? hostlist_format(&names) : NULL;
}

static void free_lane(struct lane *lane, int64_t gap_usec)
{
    lane->busy = false;
    lane->free_usec = clock_monotonic_usec() + gap_usec;
    wake(lane, 0);
}

static void emit_action(struct cycle *cycle, const char *node, const char *text,
                        const char *failure)
{
    json_t *data = must(
        json_pack("{s:s, s:o}", "verb", "request_cycle", "text", json_text(text, NAMES_LIMIT)));
    if (failure)
        json_object_set_new(data, "failure", json_text(failure, NAMES_LIMIT));
    hub_emit(cycle->hub, &(struct event){.kind = EVENT_ACTION, .node = node, .data = data});
}

static void give_up(struct cycle *cycle, struct node *node, const char *cause)
{
    node->arrival.stage = ARRIVAL_SETTLED;
    cycle->given_up++;
    log_about(LOG_WARNING, node->name, NULL,
              "%s is left to the scheduler's own timer after %u requests for a cycle: %s",
              node->name, node->arrival.requests, cause);
    emit_action(cycle, node->name, "gave up", cause);
}

static void on_requested(const char *failure, void *arg)
{
    struct cycle *cycle = arg;
    replace_string(&cycle->failure, failure);
    emit_action(cycle, NULL, cycle->asked_for, failure);
    if (failure)
        log_info("cannot ask for a scheduling cycle, for %s: %s", cycle->asked_for, failure);
    else
        log_info("asked for a scheduling cycle, for %s", cycle->asked_for);
    free_lane(&cycle->requesting, REQUEST_GAP_USEC);

    struct node *node;
    MAP_FOREACH(node, &cycle->hub->model.nodes) {
        struct arrival *arrival = &node->arrival;
        if (arrival->stage != ARRIVAL_ASKED)
            continue;
        struct joining *joining = &arrival->joining;
        arrival->requests++;
        if (!failure) {
            joining->last_push_usec = cycle->asked_usec;
            joining->first_push_usec = joining->first_push_usec ?: cycle->asked_usec;
        }
        /* With no agent, a job that has come and gone would not be seen. */
        if (joining->tasks || (!failure && !*arrival->boot))
            arrival->stage = ARRIVAL_SETTLED;
        else if (!failure)
            move(cycle, arrival, ARRIVAL_SETTLING, settle_usec[arrival->requests - 1]);
        else if (arrival->requests < REQUEST_LIMIT)
            move(cycle, arrival, ARRIVAL_WANTED, RETRY_USEC * arrival->requests);
        else
            give_up(cycle, node, failure);
    }
}

static void request(void *arg)
{
    struct cycle *cycle = arg;
    char *names = take_due(cycle, &cycle->requesting, ARRIVAL_WANTED, ARRIVAL_ASKED, SIZE_MAX);
    if (!names)
        return;
    free(cycle->asked_for);
    cycle->asked_for = names;
    cycle->asked_usec = clock_wall_usec();
    cycle->requests++;
    cycle->hub->scheduler->request_cycle(cycle->hub->scheduler_self, on_requested, cycle);
}

static void on_pending_job(const struct scheduler_job *job, void *arg)
{
    struct cycle *cycle = arg;
    if (cycle->pending++)
        return;
    free(cycle->pending_cause);
    cycle->pending_cause = xasprintf("job %s still waits: %s", job->label,
                                     job->reason ? job->reason : "the scheduler gives no reason");
}

static void on_pending_listed(UNUSED const char *failure, void *arg)
{
    struct cycle *cycle = arg;
    free_lane(&cycle->checking, CHECK_GAP_USEC);
    struct node *node;
    MAP_FOREACH(node, &cycle->hub->model.nodes) {
        struct arrival *arrival = &node->arrival;
        if (arrival->stage != ARRIVAL_CHECKING)
            continue;
        if (!cycle->pending) {
            arrival->stage = ARRIVAL_SETTLED;
        } else if (arrival->requests < REQUEST_LIMIT) {
            move(cycle, arrival, ARRIVAL_WANTED, 0);
        } else {
            arrival->stage = ARRIVAL_UNEXPLAINED;
            hub_poll(cycle->hub, POLL_NODES);
        }
    }
}

static void on_placed_job(const struct scheduler_job *job, void *arg)
{
    struct cycle *cycle = arg;
    CLEANUP(strv_done) struct strv names = {0};
    hostlist_expand(job->nodes, &names, NULL);
    STRV_FOREACH(name, &names) {
        struct node *node = node_find(&cycle->hub->model, name);
        if (node && node->arrival.stage == ARRIVAL_CHECKING)
            node->arrival.stage = ARRIVAL_SETTLED;
    }
}

static void on_placed_listed(const char *failure, void *arg)
{
    struct cycle *cycle = arg;
    cycle->pending = 0;
    if (failure)
        on_pending_listed(failure, cycle);
    else
        cycle->hub->scheduler->list_jobs(cycle->hub->scheduler_self,
                                         &(struct job_filter){.pending = true}, on_pending_job,
                                         on_pending_listed, cycle);
}

static void check(void *arg)
{
    struct cycle *cycle = arg;
    CLEANUP(freep)
    char *names =
        take_due(cycle, &cycle->checking, ARRIVAL_SETTLING, ARRIVAL_CHECKING, CHECK_BATCH_LIMIT);
    if (names)
        cycle->hub->scheduler->list_jobs(cycle->hub->scheduler_self,
                                         &(struct job_filter){.nodes = names}, on_placed_job,
                                         on_placed_listed, cycle);
}

/* What the scheduler says of the node may explain more than what it says of the job. */
static void explain(struct cycle *cycle, struct node *node)
{
    const char *reason = node->reason;
    CLEANUP(freep)
    char *cause =
        xasprintf("%s%s%s", cycle->pending_cause, reason ? "; of the node: " : "", reason ?: "");
    give_up(cycle, node, cause);
}

static void want_cycle(struct cycle *cycle, struct arrival *arrival)
{
    bool may_ask = !actuator_refusal(cycle->hub->actuator, (struct permit){.harmless = true});
    arrival->requests = 0;
    move(cycle, arrival, may_ask ? ARRIVAL_WANTED : ARRIVAL_SETTLED, 0);
}

/* A push that reaches the hub late leads to no `node_up`, since nobody knows when that was. */
static void await(struct cycle *cycle, struct node *node)
{
    struct arrival *arrival = &node->arrival;
    if (node->power == NODE_UP && node->boot && node->boot->seen_up)
        want_cycle(cycle, arrival);
    else if (arrival->due_usec < clock_monotonic_usec())
        arrival->stage = ARRIVAL_SETTLED;
    else
        timer_start(&cycle->poll, POLL_GAP_USEC);
}

static void poll_nodes(void *arg)
{
    const struct cycle *cycle = arg;
    hub_poll(cycle->hub, POLL_NODES);
}

static void on_polled(void *self, enum poll_kind kind)
{
    struct cycle *cycle = self;
    if (kind != POLL_NODES || cycle->hub->model.polls[kind].failures)
        return;
    timer_stop(&cycle->poll);
    struct node *node;
    MAP_FOREACH(node, &cycle->hub->model.nodes) {
        struct arrival *arrival = &node->arrival;
        if (arrival->stage == ARRIVAL_AWAITED)
            await(cycle, node);
        else if (arrival->stage == ARRIVAL_UNEXPLAINED)
            explain(cycle, node);
    }
}

static struct arrival *arrival_of(struct node *node, const struct event *event)
{
    if (!event->boot || !streq(node->arrival.boot, event->boot)) {
        node->arrival = (struct arrival){0};
        snprintf(node->arrival.boot, sizeof node->arrival.boot, "%s", event->boot ?: "");
    }
    return &node->arrival;
}

static void on_event(void *self, const struct event *event)
{
    struct cycle *cycle = self;
    struct node *node = event->node ? node_find(&cycle->hub->model, event->node) : NULL;
    if (!node)
        return;
    struct arrival *arrival = &node->arrival;
    bool known = streq(arrival->boot, event->boot);
    if (event->kind == EVENT_NODE_UP) {
        if (!arrival_of(node, event)->joining.tasks)
            arrival->joining.up_usec = event->at_usec;
        want_cycle(cycle, arrival);
    } else if (event->kind == EVENT_READY && !known) {
        arrival_of(node, event)->joining.ready_usec = event->at_usec;
        move(cycle, arrival, ARRIVAL_AWAITED, AWAIT_USEC);
    } else if (event->kind == EVENT_TASK && known) {
        if (joining_add_task(&arrival->joining, event->at_usec, node->cpus))
            cycle_starts_add(cycle->starts, event);
        if (arrival->stage != ARRIVAL_ASKED)
            arrival->stage = ARRIVAL_SETTLED;
    } else if (event->kind == EVENT_BOOT_END && known) {
        arrival->stage = ARRIVAL_SETTLED;
    }
}

static void add_status(void *self, json_t *status)
{
    const struct cycle *cycle = self;
    json_object_set_new(status, "cycles",
                        json_pack("{s:I, s:I, s:o}", "requests", (json_int_t)cycle->requests,
                                  "given_up", (json_int_t)cycle->given_up, "failure",
                                  json_text(cycle->failure, NAMES_LIMIT)));
}

static int create(struct hub *hub, void **ret, UNUSED struct error *err)
{
    if (!hub->scheduler->request_cycle)
        return 0;
    struct cycle *cycle = NEW(struct cycle);
    cycle->hub = hub;
    cycle->starts = cycle_starts_new(hub);
    timer_init(&cycle->requesting.timer, hub->loop, request, cycle);
    timer_init(&cycle->poll, hub->loop, poll_nodes, cycle);
    timer_init(&cycle->checking.timer, hub->loop, check, cycle);
    *ret = cycle;
    return 0;
}

static void destroy(void *self)
{
    struct cycle *cycle = self;
    timer_done(&cycle->requesting.timer);
    timer_done(&cycle->poll);
    timer_done(&cycle->checking.timer);
    cycle_starts_free(cycle->starts);
    free(cycle->asked_for);
    free(cycle->pending_cause);
    free(cycle->failure);
    free(cycle);
}

const struct hub_module cycle_module = {
    .create = create,
    .destroy = destroy,
    .event = on_event,
    .polled = on_polled,
    .status = add_status,
};
