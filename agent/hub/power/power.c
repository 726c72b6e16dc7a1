/* One step runs whenever there is news, and once a second. It plans only on a fresh look at the
 * scheduler, and touches VMs only just after this controller has said that it is in charge. */
#include "hub/power/power.h"

#include "base/hostlist.h"
#include "hub/model/job.h"
#include "hub/power/disk.h"
#include "io/log.h"

#define STEP_USEC USEC_PER_SEC
#define MERGE_USEC (5 * USEC_PER_MSEC)
#define ANSWER_AGE_USEC (2 * USEC_PER_SEC) /* of a look, or of who is in charge, to act on it */
#define SAVE_USEC_PER_NODE 300
#define SPOOL_USEC (2 * USEC_PER_SEC)

struct moment power_now(void)
{
    return (struct moment){clock_monotonic_usec(), clock_wall_usec()};
}

void power_wake(struct power *power, int64_t delay_usec)
{
    timer_start_within(&power->timer, MAX(delay_usec, MERGE_USEC));
}

static void emit(struct event *event, void *power)
{
    hub_emit(((struct power *)power)->hub, event);
}

static void on_charge(bool in_charge, void *arg)
{
    struct power *power = arg;
    power->checking_charge = false;
    power->in_charge = in_charge;
    power->charge_usec = clock_monotonic_usec();
    power->table.sole_resumer = power->hub->model.resumes_by_muster;
    if (!in_charge) /* the other controller's hub is changing things */
        power->table.listed_usec = power->table.surveyed_usec = power->listing_begun_usec = 0;
    power_wake(power, 0);
}

static void copy_look(struct power *power)
{
    struct hub *hub = power->hub;
    struct power_table *table = &power->table;
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes) {
        if (node->looked_usec == hub->model.polls[POLL_NODES].asked_usec)
            continue;
        const struct node *seen = node_find(&hub->model, node->vm.name);
        struct sighting sighting = {NODE_OFF,
                                    .looked_usec = hub->model.polls[POLL_NODES].asked_usec};
        if (seen)
            sighting = (struct sighting){seen->power, seen->down, seen->changed_usec,
                                         hub->model.polls[POLL_NODES].asked_usec};
        power_node_shown(node, &sighting);
    }
}

static void make_up_lost_resume(struct power *power, struct moment now)
{
    CLEANUP(power_request_done) struct power_request request;
    power_find_lost_resume(&power->table, now, &request);
    if (!request.nodes.count)
        return;
    CLEANUP(freep) char *names = hostlist_format(&request.nodes);
    log_warning("the scheduler is powering up %.200s, and no request came; resuming anyway", names);
    const struct job *job;
    MAP_FOREACH(job, &power->hub->model.jobs)
        strv_add(&request.jobs, job->hostlist);
    power_table_request(&power->table, &request, now);
}

/* What the table is waiting to hear from the scheduler. */
struct appetite {
    bool busy;         /* there is work under way */
    int64_t look_usec; /* a look must begin after this */
};

static struct appetite appetite_of(const struct power *power, struct moment now)
{
    struct appetite appetite = {power->table.orders.count > 0, power->listing_ended_usec};
    const struct power_node *node;
    MAP_FOREACH(node, &power->table.nodes) {
        if (node->intent.wish != WISH_NONE) {
            appetite.busy = true;
            appetite.look_usec = MAX(appetite.look_usec, node->intent.heard_usec);
        } else if (node->gone && power->in_charge) {
            appetite.busy = true;
            appetite.look_usec = MAX(appetite.look_usec, node->seen_usec);
        } else if (power->in_charge && power_lacks_request(&power->table, node, now)) {
            appetite.busy = true;
        }
    }
    return appetite;
}

static void ask_scheduler(struct power *power, struct moment now)
{
    struct hub *hub = power->hub;
    struct appetite appetite = appetite_of(power, now);
    appetite.busy |= now.usec < power->resting_usec + ANSWER_AGE_USEC;
    bool news = appetite.look_usec > hub->model.polls[POLL_NODES].asked_usec ||
                !hub->model.polls[POLL_NODES].asked_usec;
    bool aged = now.usec - MAX(power->look_ended_usec, power->look_asked_usec) >= STEP_USEC;
    bool wanted = news || (appetite.busy && power->in_charge);
    if (wanted && (aged || (news && appetite.look_usec > power->look_asked_usec))) {
        power->look_asked_usec = now.usec;
        hub_poll(hub, POLL_NODES);
    }
    bool taken_over = model_in_charge(&hub->model) && !power->in_charge;
    int64_t patience =
        wanted || appetite.busy || taken_over ? STEP_USEC : power->table.config.reconcile_usec;
    if (!power->checking_charge &&
        (!power->charge_usec || now.usec - power->charge_usec >= patience)) {
        power->checking_charge = true;
        hub_poll(hub, POLL_FACTS);
    }
}

static void use_disk(struct power *power, struct moment now)
{
    if (power_disk_busy(power->disk))
        return;
    struct power_table *table = &power->table;
    bool urgent = false;
    struct power_order *order;
    MAP_FOREACH(order, &table->orders) {
        order->saving = order->stage == ORDER_UNSAVED;
        urgent |= order->saving;
    }
    /* Copying the table takes time on the loop, so a large one is saved less often. */
    int64_t interval = table->changed
                           ? STEP_USEC / 2 + (int64_t)table->nodes.count * SAVE_USEC_PER_NODE
                           : SPOOL_USEC;
    if (!urgent && power->disk_usec && now.usec - power->disk_usec < interval) {
        power_wake(power, power->disk_usec + interval - now.usec);
        return;
    }
    power->disk_usec = now.usec;
    power_disk_start(power->disk, table->changed || urgent ? power_table_save(table, now) : NULL);
    table->changed = false;
}

static void step(void *arg)
{
    struct power *power = arg;
    struct moment now = power_now();
    timer_start(&power->timer, STEP_USEC);
    if (power->spool_read && power->hub->model.cluster_name && power->in_charge) {
        copy_look(power);
        bool sure = now.usec - power->charge_usec < ANSWER_AGE_USEC &&
                    now.usec - power->look_ended_usec < ANSWER_AGE_USEC;
        struct power_needs needs = {0};
        if (sure) {
            make_up_lost_resume(power, now);
            needs = power_plan(&power->table, power_room(power), now);
            power_reconcile(&power->table, now);
        }
        if (needs.again_usec)
            power_wake(power, needs.again_usec - now.usec);
        power_advance_orders(power, sure, now);
        power_advance_listing(power, &needs, now);
        power_advance_questions(power, now);
    } else {
        power_expire(&power->table, now);
    }
    ask_scheduler(power, now);
    use_disk(power, now);
}

void power_nodes_seen(void *self, enum poll_kind kind)
{
    struct power *power = self;
    if (kind == POLL_FACTS)
        on_charge(model_authority(&power->hub->model, clock_monotonic_usec()) == ANSWER_YES, power);
    if (kind != POLL_NODES || power->hub->model.polls[kind].failures)
        return;
    struct power_table *table = &power->table;
    bool awaited =
        power->look_ended_usec < power->look_asked_usec ||
        power->hub->model.polls[POLL_NODES].asked_usec - power->look_asked_usec < STEP_USEC / 4;
    power->look_ended_usec = clock_monotonic_usec();
    if (awaited) /* other looks come with every push, and must stay cheap */
        power_wake(power, 0);
    if (power->drains_rests && power->in_charge &&
        power->look_ended_usec - power->charge_usec < ANSWER_AGE_USEC)
        power_drain_resting(power, power_now());
    if (!power->listing_begun_usec || (power->entered_usec >= power->listing_begun_usec &&
                                       power->look_ended_usec - power->entered_usec < STEP_USEC))
        return;
    power->entered_usec = power->look_ended_usec;
    const struct node *node;
    MAP_FOREACH(node, &power->hub->model.nodes)
        if (node->power != NODE_OFF &&
            table->provider->nodeset_of(table->provider_self, node->name))
            power_node_add(table, node->name);
}

static int hear(struct power *power, const json_t *json, json_t *reply, struct error *err)
{
    CLEANUP(power_request_done) struct power_request request = {0};
    int r = power_request_decode(json, &request, err);
    if (r < 0)
        return r;
    power_table_request(&power->table, &request, power_now());
    power_wake(power, 0);

    CLEANUP(strv_done) struct strv unknown = {0};
    STRV_FOREACH(name, &request.nodes)
        if (!power_node_add(&power->table, name)->set)
            strv_add(&unknown, name);
    CLEANUP(freep) char *hostlist = hostlist_format(&unknown);
    if (reply && unknown.count)
        json_object_set_new(reply, "unknown", json_string(hostlist));
    return 1;
}

int power_command(void *self, const char *name, const json_t *json, json_t *reply,
                  struct error *err)
{
    return streq(name, POWER_COMMAND) ? hear(self, json, reply, err) : 0;
}

static void on_disk(const char *failure, const json_t *requests, void *arg)
{
    struct power *power = arg;
    if (failure && !power->disk_problem)
        log_warning("%s; going on, but a restart would lose requests", failure);
    replace_string(&power->disk_problem, failure);
    struct power_order *order;
    MAP_FOREACH(order, &power->table.orders)
        if (order->saving && order->stage == ORDER_UNSAVED)
            order->stage = ORDER_READY;
    size_t i;
    const json_t *request;
    json_array_foreach(requests, i, request)
        hear(power, request, NULL, NULL);
    power->table.changed |= failure || json_array_size(requests); /* their files go with a save */
    power->spool_read = true;
    power_wake(power, 0);
}

static void restore(struct power *power)
{
    const char *state_dir = power->hub->settings.state_dir;
    struct error err;
    JSON_AUTO json_t *state = NULL;
    if (power_state_read(state_dir, &state, &err) < 0 ||
        (state && power_table_load(&power->table, state, power_now(), &err) < 0)) {
        log_warning("starting without the saved power state: %s", err.text);
        power_state_set_aside(state_dir);
    }
}

static const char *nodeset_name(void *arg, const char *node)
{
    const struct power_table *table = arg;
    const struct nodeset *set = table->provider->nodeset_of(table->provider_self, node);
    return set ? set->name : NULL;
}

int power_create(struct hub *hub, const struct power_provider *provider, void **ret,
                 struct error *err)
{
    struct power_table table = {
        .provider = provider, .observe = hub->settings.mode == HUB_OBSERVE, .emit = emit};
    int r = power_config_read(hub->config, &table.config, err);
    if (r < 0 || (r = provider->create(hub->loop, hub->config, &hub->model.cluster_name,
                                       &table.provider_self, err)) < 0)
        return r;
    struct power *power = NEW(struct power);
    power->hub = hub;
    power->table = table;
    power->table.arg = power;
    power->disk = power_disk_new(hub->loop, hub->settings.state_dir, on_disk, power);
    power->drains_rests = power_drains_rests(hub, &table.config);
    restore(power);
    timer_init(&power->timer, hub->loop, step, power);
    timer_start(&power->timer, 0);
    hub->model.nodeset_of = nodeset_name;
    hub->model.nodeset_arg = &power->table;
    hub->verify_identity = power_verify_identity;
    hub->verify_identity_self = power;
    *ret = power;
    return 0;
}

void power_destroy(void *self)
{
    struct power *power = self;
    struct power_table *table = &power->table;
    table->provider->destroy(table->provider_self);
    if (table->changed && !power_disk_busy(power->disk))
        power_disk_start(power->disk, power_table_save(table, power_now()));
    power_disk_free(power->disk);
    timer_done(&power->timer);
    map_done(&power->questions, free);
    map_done(&power->claims, power_claim_free);
    power_table_done(table);
    free(power->listed);
    free(power->disk_problem);
    free(power->order_problem);
    free(power);
}
