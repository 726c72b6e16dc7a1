/* The power policy, driven by a model of a cloud and a clock that the test moves. */
#include "support.h"

#include "base/hostlist.h"
#include "hub/power/power.h"

#define NODES 12
#define ZONES 2
#define BIG 20000

struct world {
    struct hub_settings settings;
    struct recovery_settings recovery;
    struct power_provider provider;
    struct nodeset set;
    struct model model;
    struct fleet fleet;
    struct moment now;
    size_t size; /* of the node set */

    enum node_power power[NODES];
    bool silent; /* the scheduler does not answer */
    struct vm_info vms[NODES][ZONES];
    unsigned last_id;
    int room[ZONES];
    size_t down_at_once;

    int finals[NODES];
    char last_reason[1024];
    int64_t last_until_usec;
    struct strv news; /* "STATE ID" of each vm event */
};

static char *locations[] = {"p/a", "p/b", NULL};

static size_t index_of(const char *name)
{
    return strtoul(name + 1, NULL, 10) % NODES;
}

static int zone_of(const char *location)
{
    return streq(location, locations[1]);
}

static void take_events(struct world *world)
{
    for (struct outgoing *outgoing; (outgoing = model_take_outgoing(&world->model));) {
        const json_t *data = outgoing->event.data;
        if (json_is_true(json_object_get(data, "final"))) {
            world->finals[index_of(outgoing->event.node)]++;
            VM_SET(world->last_reason, json_get_string(data, "reason"));
            world->last_until_usec = json_get_integer(data, "until_usec", 0);
        }
        if (outgoing->event.kind == EVENT_VM)
            strv_take(&world->news, xasprintf("%s %s", json_get_string(data, "state"),
                                              json_get_string(data, "instance_id")));
        outgoing_free(outgoing);
    }
}

static void grow_set(struct world *world, size_t size)
{
    for (world->size = 0; world->size < size; world->size++) {
        CLEANUP(freep) char *name = xasprintf("n%zu", world->size);
        map_put(&world->fleet.cloud.nodes, name, &world->set);
    }
}

static void start_hub(struct world *world)
{
    world->model = (struct model){.settings = &world->settings,
                                  .recovery = &world->recovery,
                                  .resumes_by_muster = world->model.resumes_by_muster};
    model_init(&world->model, world->now.usec);
    fleet_init(&world->fleet, &world->model);
    world->fleet.cloud.provider = &world->provider;
    world->fleet.jitter = 500;
    grow_set(world, world->size);
    CLEANUP(config_freep) struct config *config = test_config("");
    assert_int_equal(power_config_read(config, &world->fleet.config, NULL), 0);
}

static void stop_hub(struct world *world)
{
    power_cloud_done(&world->fleet.cloud);
    fleet_done(&world->fleet);
    model_done(&world->model);
}

static void pass(struct world *world, int64_t usec)
{
    world->now.usec += usec;
    world->now.wall_usec += usec;
}

static void list(struct world *world, enum power_fault fault)
{
    pass(world, 1);
    for (size_t i = 0; i < (size_t)NODES * ZONES; i++)
        if (world->vms[i / ZONES][i % ZONES].owner != VM_FOREIGN)
            vm_listed(&world->fleet, &world->vms[i / ZONES][i % ZONES], world->now.usec,
                      world->now.usec);
    fleet_listed(&world->fleet, &(struct power_result){fault, "trouble"}, world->now.usec);
}

static int setup(void **state)
{
    struct world *world = *state = NEW(struct world);
    world->provider = (struct power_provider){
        .batch_limit = {[VM_CREATE] = 5000}, .creates_limit = 10, .creating_limit = 8000};
    world->set = (struct nodeset){"main", VM_DELETE, {locations, ZONES, 0}, .parked = -1};
    world->now = (struct moment){USEC_PER_SEC, 20000 * USEC_PER_DAY};
    world->size = world->room[0] = world->room[1] = NODES;
    world->down_at_once = SIZE_MAX;
    start_hub(world);
    list(world, POWER_OK);
    return 0;
}

static int teardown(void **state)
{
    struct world *world = *state;
    stop_hub(world);
    strv_done(&world->news);
    free(world);
    return 0;
}

/* A VM keeps its id until it is gone. */
static struct vm_info *put_vm(struct world *world, size_t index, int zone, enum vm_state state)
{
    struct vm_info *vm = &world->vms[index][zone];
    if (!*vm->id) {
        *vm = (struct vm_info){.owner = VM_OURS};
        snprintf(vm->id, sizeof vm->id, "%u", ++world->last_id);
        snprintf(vm->name, sizeof vm->name, "n%zu", index);
        VM_SET(vm->location, locations[zone]);
    }
    vm->state = state;
    if (state == VM_RUNNING)
        vm->started_usec = world->now.wall_usec;
    if (state == VM_GONE)
        *vm = (struct vm_info){0};
    return vm;
}

/* As the scheduler calls a power program. jobs are hostlists with spaces between them. */
static void call(struct world *world, enum power_verb verb, const char *nodes, const char *jobs,
                 bool reboot)
{
    pass(world, USEC_PER_MSEC);
    CLEANUP(power_request_done)
    struct power_request request = {
        .verb = verb, .at_usec = world->now.wall_usec, .reboot = reboot};
    assert_int_equal(hostlist_expand(nodes, &request.nodes, NULL), 0);
    assert_int_equal(text_to_words(jobs, &request.jobs, NULL), 0);
    STRV_FOREACH(name, &request.nodes)
        world->power[index_of(name)] = verb == POWER_RESUME ? NODE_BOOTING : NODE_STOPPING;
    provisioning_hear(&world->fleet, &request, world->now);
}

static void read_vms(struct world *world, const struct node *node)
{
    for (struct vm_info where; power_needs_read(&world->fleet, node, world->now, &where);) {
        pass(world, 1);
        const struct vm_info *vm = &world->vms[index_of(where.name)][zone_of(where.location)];
        if (streq(vm->name, where.name))
            power_read_shown(&world->fleet, vm, world->now.usec, world->now);
        power_read_ended(&world->fleet, &where, &(struct power_result){0}, world->now.usec,
                         world->now);
    }
}

static void plan(struct world *world)
{
    pass(world, USEC_PER_MSEC);
    const struct node *node;
    MAP_FOREACH(node, &world->model.nodes)
        read_vms(world, node);
    if (!world->silent) {
        MAP_FOREACH(node, &world->model.nodes)
            node_shown(
                &world->model,
                &(struct scheduler_node){node->name, .power = world->power[index_of(node->name)]},
                world->now.usec, world->now);
        struct poll *facts = &world->model.polls[POLL_FACTS];
        facts->asked_usec = facts->answered_usec = world->now.usec;
        world->model.authority.answer = ANSWER_YES;
    }
    CLEANUP(power_request_done) struct power_request lost;
    power_find_lost_resume(&world->fleet, world->now, &lost);
    provisioning_hear(&world->fleet, &lost, world->now);
    power_plan(&world->fleet, world->down_at_once, world->now);
    FLEET_FOREACH_ORDER(order, &world->fleet)
    {
        VM_SET(order->sent.id, "an id");
        order_step(order, ORDER_ON_SAVED, world->now.usec);
    }
    take_events(world);
}

static struct order *first_order(struct world *world)
{
    return TAILQ_FIRST(&world->fleet.orders);
}

static void tell(struct world *world, struct order *order, size_t index, enum power_fault fault,
                 const struct vm_info *vm)
{
    power_order_outcome(&world->fleet, order, &(struct vm_outcome){index, {fault, "no room"}, vm},
                        world->now);
}

static void answer(struct world *world, struct order *order, enum power_fault fault)
{
    power_order_answered(&world->fleet, order, &(struct power_result){fault, "no room"},
                         world->now);
    take_events(world);
}

static void create(struct world *world, struct order *order, int zone)
{
    int room = world->room[zone];
    for (size_t i = 0; i < NODES; i++)
        room -= vm_is_live(&world->vms[i][zone]);
    size_t count = order->sent.names.count;
    size_t made = room < (int)order->sent.at_least ? 0 : MIN((size_t)room, count);
    for (size_t i = 0; i < count; i++) {
        /* Every other name first, so that a shortage spreads over the jobs. */
        size_t at = 2 * i < count ? 2 * i : 2 * i - count + !(count % 2);
        size_t index = index_of(order->sent.names.items[at]);
        const struct vm_info *holder = &world->vms[index][zone];
        if (*holder->id && holder->owner != VM_OURS) {
            tell(world, order, at, POWER_CONFLICT, holder);
        } else if (i < made) {
            assert_false(*world->vms[index][0].id || *world->vms[index][1].id);
            tell(world, order, at, POWER_OK, put_vm(world, index, zone, VM_RUNNING));
        } else {
            tell(world, order, at, POWER_STOCKOUT, NULL);
        }
    }
}

static void change(struct world *world, struct order *order, int zone)
{
    enum vm_verb verb = order->sent.verb;
    for (size_t i = 0; i < order->sent.names.count; i++) {
        size_t index = index_of(order->sent.names.items[i]);
        bool found = streq(world->vms[index][zone].id, order->sent.ids.items[i]);
        if (found)
            put_vm(world, index, zone,
                   vm_verb_boots(verb) ? VM_RUNNING
                   : verb == VM_DELETE ? VM_GONE
                   : verb == VM_STOP   ? VM_STOPPED
                                       : VM_SUSPENDED);
        tell(world, order, i, found ? POWER_OK : POWER_NOT_FOUND, NULL);
    }
}

/* Returns whether the order was still wanted. One from before a restart is taken to have arrived.
 */
static bool carry_out(struct world *world, struct order *order, enum power_fault fault)
{
    pass(world, USEC_PER_MSEC);
    if (order->stage == ORDER_READY) {
        if (!power_order_grounds(&world->fleet, order, world->now).wanted) {
            order_remove(&world->fleet, order);
            return false;
        }
        answer(world, order, POWER_OK);
    }
    order->called_usec = world->now.usec;
    if (fault != POWER_OK)
        for (size_t i = 0; i < order->sent.names.count; i++)
            tell(world, order, i, fault, NULL);
    else if (order->sent.verb == VM_CREATE)
        create(world, order, zone_of(order->sent.location));
    else
        change(world, order, zone_of(order->sent.location));
    answer(world, order, POWER_OK);
    return true;
}

/* Runs until nothing is left to do, and checks the orders that this took. */
static void settle(struct world *world, const char *expected)
{
    CLEANUP(strv_done) struct strv done = {0};
    for (int idle = 0; idle < 4; idle = first_order(world) ? 0 : idle + 1) {
        FLEET_FOREACH_ORDER(order, &world->fleet)
        {
            CLEANUP(freep) char *names = hostlist_format(&order->sent.names);
            CLEANUP(freep)
            char *line = xasprintf("%s %s %s", vm_verb_names[order->sent.verb], names,
                                   location_zone(order->sent.location));
            if (carry_out(world, order, POWER_OK))
                strv_add(&done, line);
        }
        assert_true(done.count < 200);
        list(world, POWER_OK);
        plan(world);
    }
    CLEANUP(freep) char *text = strv_join(&done, "; ");
    if (expected)
        assert_string_equal(text, expected);
}

/* Takes over state. */
static void restart_from(struct world *world, json_t *state)
{
    stop_hub(world);
    pass(world, USEC_PER_MSEC);
    start_hub(world);
    assert_int_equal(power_state_load(&world->fleet, state, world->now, NULL), 0);
    json_decref(state);
}

static void restart(struct world *world)
{
    restart_from(world, power_state_save(&world->fleet));
}

static void assert_news(struct world *world, const char *expected)
{
    CLEANUP(freep) char *text = strv_join(&world->news, "; ");
    assert_string_equal(text, expected);
    strv_done(&world->news);
}

/* n0 runs a job on VM 1. */
static void bring_up(struct world *world)
{
    call(world, POWER_RESUME, "n0", "", false);
    settle(world, "create n0 a");
    world->power[0] = NODE_UP;
    settle(world, "");
    assert_news(world, "created 1");
}

static void test_jobs_share_an_order_and_a_broken_one_tries_alone(void **state)
{
    struct world *world = *state;
    world->room[0] = 3;
    call(world, POWER_RESUME, "n[0-3]", "n[0-1] n[2-3]", false);
    settle(world, "create n[0-3] a; delete n2 a; create n[2-3] a; create n[2-3] b");
    assert_int_equal(world->finals[2], 0);
}

static void test_jobs_that_share_a_node_stand_or_fall_together(void **state)
{
    struct world *world = *state;
    world->room[0] = world->room[1] = 3;
    call(world, POWER_RESUME, "n[0-3]", "n[0-1] n[2-3] n[1-2]", false);
    settle(world, "create n[0-3] a; create n[0-3] b");
    for (int i = 0; i < 4; i++)
        assert_int_equal(world->finals[i], 1);
}

static void test_a_cooldown_steers_jobs_as_large_and_ends(void **state)
{
    struct world *world = *state;
    world->room[0] = 1;
    call(world, POWER_RESUME, "n[0-1]", "n[0-1]", false);
    settle(world, "create n[0-1] a; create n[0-1] b");
    call(world, POWER_RESUME, "n[2-4]", "n[2-3]", false);
    settle(world, "create n[2-3] b; create n4 a");
    pass(world, 2 * USEC_PER_MINUTE);
    world->room[0] = NODES;
    call(world, POWER_RESUME, "n[5-6]", "n[5-6]", false);
    settle(world, "create n[5-6] a");
}

static void test_a_cooldown_fails_no_job_unasked_and_grows_until_the_cloud_has_room(void **state)
{
    struct world *world = *state;
    world->room[0] = world->room[1] = 0;
    static const int minutes[] = {2, 4, 8, 16, 16};
    for (size_t i = 0; i < ARRAY_LEN(minutes); i++) {
        pass(world, i ? minutes[i - 1] * USEC_PER_MINUTE : 0);
        for (int burst = 0; burst < 3; burst++) {
            call(world, POWER_RESUME, "n0", "", false);
            settle(world, "create n0 a; create n0 b");
            int64_t left_usec = world->last_until_usec - world->now.wall_usec;
            assert_int_equal((left_usec + USEC_PER_SEC) / USEC_PER_MINUTE, minutes[i]);
        }
    }
    assert_contains(node_find(&world->model, "n0")->set->cooldown.reason,
                    "node set main is in cooldown until 2024-10-04T00:46:00Z after no room");
    world->room[1] = 1;
    call(world, POWER_RESUME, "n1", "", false);
    settle(world, "create n1 a; create n1 b");
    assert_int_equal(world->finals[1], 0);
    assert_null(health_backoff_of(node_find(&world->model, "n0"), world->now.usec));
}

static void test_orders_keep_within_the_providers_limits(void **state)
{
    struct world *world = *state;
    grow_set(world, 9001);
    call(world, POWER_RESUME, "n[1-9000]", "", false);
    plan(world);
    const struct order *first = first_order(world), *second = TAILQ_NEXT(first, link);
    assert_int_equal(first->sent.names.count, 5000);
    assert_int_equal(second->sent.names.count, 3000);
    assert_null(TAILQ_NEXT(second, link));
}

static void test_any_verb_is_batched_up_to_the_providers_limit(void **state)
{
    struct world *world = *state;
    world->provider.batch_limit[VM_STOP] = 3;
    world->provider.batch_limit[VM_START] = 1000;
    world->set.on_suspend = VM_STOP;
    for (size_t i = 0; i < 6; i++)
        put_vm(world, i, i == 5, VM_RUNNING);
    call(world, POWER_SUSPEND, "n[0-5]", "", false);
    settle(world, "stop n[0-2] a; stop n[3-4] a; stop n5 b");
    call(world, POWER_RESUME, "n[0-5]", "", false);
    settle(world, "start n[0-4] a; start n5 b");
}

/* A pass over all nodes for each failed job would be 200 million steps. */
static void test_a_stock_out_of_many_jobs_fails_each_node_once(void **state)
{
    struct world *world = *state;
    world->provider = (struct power_provider){
        .batch_limit = {[VM_CREATE] = BIG}, .creates_limit = 1, .creating_limit = BIG};
    grow_set(world, BIG);
    CLEANUP(strv_done) struct strv pairs = {0};
    for (int i = 0; i < BIG; i += 2)
        strv_take(&pairs, xasprintf("n[%d-%d]", i, i + 1));
    CLEANUP(freep) char *jobs = strv_join(&pairs, " ");
    call(world, POWER_RESUME, "n[0-19999]", jobs, false);
    for (int zone = 0; zone < ZONES; zone++) {
        plan(world);
        carry_out(world, first_order(world), POWER_STOCKOUT);
    }
    int finals = 0;
    for (size_t i = 0; i < NODES; i++)
        finals += world->finals[i];
    assert_int_equal(finals, BIG);
}

static void test_a_resume_does_not_queue_behind_suspends(void **state)
{
    struct world *world = *state;
    for (size_t i = 0; i < 4; i++)
        put_vm(world, i, 0, VM_RUNNING);
    call(world, POWER_SUSPEND, "n[0-2]", "", false);
    call(world, POWER_RESUME, "n3", "", true);
    list(world, POWER_OK);
    world->down_at_once = 1;
    settle(world, "delete n0 a; reset n3 a; delete n1 a; delete n2 a");
}

static void test_a_reboot_is_told_from_a_retry(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", true);
    settle(world, "create n0 a");
    call(world, POWER_RESUME, "n0", "", false);
    settle(world, "");
    call(world, POWER_RESUME, "n0", "", true);
    settle(world, "reset n0 a");
}

static void test_a_suspend_that_the_cloud_refuses_becomes_a_stop(void **state)
{
    struct world *world = *state;
    world->set.on_suspend = VM_SUSPEND;
    put_vm(world, 0, 0, VM_RUNNING);
    call(world, POWER_SUSPEND, "n0", "", false);
    list(world, POWER_OK);
    plan(world);
    carry_out(world, first_order(world), POWER_ERROR);
    pass(world, USEC_PER_SEC);
    settle(world, "stop n0 a");
}

static void test_an_old_request_needs_the_schedulers_word_and_then_expires(void **state)
{
    struct world *world = *state;
    put_vm(world, 2, 0, VM_RUNNING);
    call(world, POWER_RESUME, "n[0-1]", "", false);
    call(world, POWER_SUSPEND, "n2", "", false);
    world->power[1] = NODE_OFF;
    world->power[2] = NODE_UP;
    pass(world, USEC_PER_MINUTE);
    restart(world);
    settle(world, "create n0 a");
    call(world, POWER_RESUME, "n3", "", false);
    pass(world, 2 * USEC_PER_HOUR);
    settle(world, "");
}

static void test_a_request_that_comes_late_or_twice_changes_nothing(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", false);
    settle(world, "create n0 a");
    restart(world);
    CLEANUP(power_request_done)
    struct power_request late = {.verb = POWER_SUSPEND,
                                 .at_usec = world->now.wall_usec - USEC_PER_SEC};
    strv_add(&late.nodes, "n0");
    provisioning_hear(&world->fleet, &late, world->now);
    assert_int_equal(fleet_node(&world->fleet, "n0")->provisioning.intent.stage, INTENT_BOOTING);
}

static void test_failures_that_go_on_fail_the_node(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", false);
    int tries = 0;
    for (int second = 0; second < 300; second++, pass(world, USEC_PER_SEC)) {
        plan(world);
        if (first_order(world))
            tries += carry_out(world, first_order(world), POWER_THROTTLED);
    }
    assert_in_range(tries, 8, 16);
    assert_int_equal(world->finals[0], 1);
}

static void test_a_vm_that_a_listing_lacks_is_asked_for_before_its_node_fails(void **state)
{
    struct world *world = *state;
    world->power[0] = NODE_UP;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    pass(world, 1);
    fleet_listed(&world->fleet, &(struct power_result){0}, world->now.usec);
    plan(world);
    assert_int_equal(world->finals[0], 0);
    pass(world, world->fleet.config.reconcile_usec);
    put_vm(world, 0, 0, VM_GONE);
    settle(world, "");
    assert_int_equal(world->finals[0], 1);
}

static void test_a_vm_that_moved_is_still_the_nodes_and_a_duplicate_waits(void **state)
{
    struct world *world = *state;
    world->fleet.config.delete_orphans = true;
    world->power[0] = NODE_UP;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    put_vm(world, 0, 0, VM_GONE);
    put_vm(world, 0, 1, VM_RUNNING);
    settle(world, "");
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    pass(world, USEC_PER_HOUR);
    settle(world, "");
    assert_int_equal(world->finals[0], 0);
    call(world, POWER_SUSPEND, "n0", "", false);
    settle(world, "delete n0 b; delete n0 a");
}

static void test_an_orphan_is_spared_by_a_partial_listing_and_by_a_resume(void **state)
{
    struct world *world = *state;
    world->fleet.config.delete_orphans = true;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    pass(world, USEC_PER_HOUR);
    plan(world);
    list(world, POWER_PARTIAL);
    plan(world);
    assert_null(first_order(world));
    world->power[0] = NODE_BOOTING;
    settle(world, "");
}

static void test_a_boot_from_an_outdated_file_is_begun_again_once(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", false);
    settle(world, "create n0 a");
    restart(world);
    put_vm(world, 0, 0, VM_GONE);
    settle(world, "create n0 a");
    assert_int_equal(world->finals[0], 0);
    pass(world, world->fleet.config.reconcile_usec);
    put_vm(world, 0, 0, VM_GONE);
    settle(world, "");
    assert_int_equal(world->finals[0], 1);
}

static void show_booting_unasked(struct world *world, size_t index)
{
    CLEANUP(freep) char *name = xasprintf("n%zu", index);
    node_find_or_add(&world->model, name);
    world->power[index] = NODE_BOOTING;
    settle(world, "");
    pass(world, 4 * USEC_PER_SEC);
}

static void test_a_lost_resume_is_made_up_once_and_only_where_all_are_ours(void **state)
{
    struct world *world = *state;
    show_booting_unasked(world, 0);
    settle(world, "");
    world->model.resumes_by_muster = true;
    settle(world, "create n0 a");

    world->room[0] = world->room[1] = 0;
    show_booting_unasked(world, 1);
    settle(world, "create n1 a; create n1 b");
    pass(world, 5 * USEC_PER_MINUTE);
    settle(world, "");
    assert_int_equal(world->finals[1], 1);
}

static void test_a_lost_resume_replaces_only_a_vm_from_before_the_node_was_off(void **state)
{
    struct world *world = *state;
    world->model.resumes_by_muster = true;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    show_booting_unasked(world, 0);
    settle(world, "delete n0 a; create n0 a");

    put_vm(world, 1, 0, VM_RUNNING); /* as the other controller's hub made it */
    show_booting_unasked(world, 1);
    settle(world, "");
}

static void test_an_identity_counts_only_for_a_boot_under_way(void **state)
{
    struct world *world = *state;
    bool retry;
    put_vm(world, 0, 0, VM_RUNNING);
    call(world, POWER_RESUME, "n0", "", true);
    struct node *node = node_find(&world->model, "n0");
    assert_non_null(power_identity_unexpected(node, &retry));
    list(world, POWER_OK);
    plan(world);
    assert_true(power_identity_unexpected(node, &retry) && retry);
    settle(world, "reset n0 a");
    assert_null(power_identity_unexpected(node, &retry));
    node->released_usec = node->provisioning.intent.heard_usec + 1;
    assert_non_null(power_identity_unexpected(node, &retry));
    node->released_usec = 0;
    world->power[0] = NODE_UP;
    plan(world);
    world->power[0] = NODE_BOOTING;
    plan(world);
    assert_non_null(power_identity_unexpected(node, &retry));
}

static void test_an_old_delete_is_no_news_of_a_newer_vm(void **state)
{
    struct world *world = *state;
    bring_up(world);
    call(world, POWER_SUSPEND, "n0", "", false);
    list(world, POWER_OK);
    plan(world);
    restart(world);
    put_vm(world, 0, 0, VM_GONE); /* and the other controller's hub makes the next */
    put_vm(world, 0, 0, VM_RUNNING);
    world->power[0] = NODE_UP;
    list(world, POWER_OK);
    tell(world, first_order(world), 0, POWER_OK, NULL);
    answer(world, first_order(world), POWER_OK);
    settle(world, "");
    assert_news(world, "deleted 1");
    assert_int_equal(world->finals[0], 0);
}

static void test_an_old_stop_is_no_news_of_a_vm_that_has_started_since(void **state)
{
    struct world *world = *state;
    world->set.on_suspend = VM_STOP;
    bring_up(world);
    call(world, POWER_SUSPEND, "n0", "", false);
    list(world, POWER_OK);
    plan(world);
    restart(world);
    world->power[0] = NODE_UP;
    tell(world, first_order(world), 0, POWER_OK, NULL);
    answer(world, first_order(world), POWER_OK);
    settle(world, "");
    assert_news(world, "");
    assert_int_equal(world->finals[0], 0);
}

static void test_an_old_refusal_fails_nothing(void **state)
{
    struct world *world = *state;
    world->set.placements.count = 1;
    call(world, POWER_RESUME, "n0", "", false);
    plan(world);
    restart(world);
    carry_out(world, first_order(world), POWER_STOCKOUT);
    settle(world, "create n0 a");
    assert_int_equal(world->finals[0], 0);
}

static void test_a_listing_that_lags_stops_no_vm(void **state)
{
    struct world *world = *state;
    bring_up(world);
    struct vm_info stale = world->vms[0][0];
    stale.state = VM_STOPPED;
    pass(world, 1);
    vm_listed(&world->fleet, &stale, world->now.usec, world->now.usec);
    settle(world, "");
    assert_news(world, "");
    put_vm(world, 0, 0, VM_STOPPED);
    settle(world, "");
    assert_news(world, "stopped 1");
    assert_int_equal(world->finals[0], 1);
}

static void test_a_vm_stays_ours_without_its_label(void **state)
{
    struct world *world = *state;
    bring_up(world);
    world->vms[0][0].owner = VM_FOREIGN;
    restart(world);
    settle(world, "");
    assert_int_equal(world->finals[0], 0);
    call(world, POWER_SUSPEND, "n0", "", false);
    settle(world, "delete n0 a");
}

static void test_a_node_that_may_run_on_an_unknown_vm_does_not_fail(void **state)
{
    struct world *world = *state;
    bring_up(world);
    put_vm(world, 0, 0, VM_GONE);
    put_vm(world, 0, 1, VM_RUNNING)->owner = VM_FOREIGN;
    settle(world, "");
    assert_int_equal(world->finals[0], 0);
}

static void test_an_ambiguous_label_needs_a_node_to_account_for_it(void **state)
{
    struct world *world = *state;
    world->fleet.config.delete_orphans = true;
    put_vm(world, 0, 0, VM_RUNNING)->owner = VM_AMBIGUOUS;
    put_vm(world, 1, 0, VM_RUNNING)->owner = VM_AMBIGUOUS;
    world->power[1] = NODE_UP;
    settle(world, "");
    pass(world, USEC_PER_HOUR);
    settle(world, "");
    put_vm(world, 2, 0, VM_RUNNING)->owner = VM_AMBIGUOUS;
    list(world, POWER_OK);
    call(world, POWER_RESUME, "n0,n2", "", false);
    settle(world, "create n[0,2] a");
    assert_true(world->finals[0] == 1 && world->finals[2] == 1);
    restart(world);
    call(world, POWER_SUSPEND, "n[0-2]", "", false);
    settle(world, "delete n1 a");
}

static void test_a_silent_scheduler_delays_no_boot_and_costs_no_vm(void **state)
{
    struct world *world = *state;
    world->silent = world->fleet.config.delete_orphans = true;
    for (size_t i = 1; i <= 3; i++)
        put_vm(world, i, 0, VM_RUNNING);
    call(world, POWER_RESUME, "n[0-1]", "", false);
    call(world, POWER_SUSPEND, "n2", "", false);
    settle(world, "create n0 a");
    pass(world, 30 * USEC_PER_MINUTE);
    settle(world, "");
    world->silent = false;
    settle(world, "delete n1 a; delete n2 a; create n1 a");
}

static void test_a_node_is_let_go_once_nothing_is_in_hand_for_it(void **state)
{
    struct world *world = *state;
    bring_up(world);
    call(world, POWER_SUSPEND, "n0", "", false);
    settle(world, "delete n0 a");
    pass(world, 2 * USEC_PER_HOUR);
    settle(world, "");
    assert_true(node_find(&world->model, "n0")->users == 0 && world->fleet.vms.count == 0);
}

static json_t *released_file(const char *name)
{
    CLEANUP(freep) char *path = xasprintf("tests/released/0.1.1/%s", name);
    json_t *json = json_load_file(path, 0, NULL);
    assert_non_null(json);
    return json;
}

/* record_power in tests/released/record.py says what they hold. */
static void test_the_files_of_0_1_1_are_taken_up(void **state)
{
    static char *zones[] = {"lab-project/us-central1-b", "lab-project/us-central1-a", NULL};
    struct world *world = *state;
    world->set.placements.items = zones;
    JSON_AUTO json_t *json = released_file("request.json");
    CLEANUP(power_request_done) struct power_request request = {0};
    assert_int_equal(power_request_decode(json, &request, NULL), 0);
    world->now.wall_usec = request.at_usec;
    restart_from(world, released_file("power.json"));
    provisioning_hear(&world->fleet, &request, world->now);

    for (int version = 1; version <= 2; version++, restart(world)) {
        const struct node *nodes[6] = {node_find(&world->model, "retired1")};
        for (int i = 1; i <= 5; i++)
            nodes[i] = node_find(&world->model, (char[]){'n', (char)('0' + i), 0});
        const struct vm *orphan = provisioning_vm(nodes[0]), *vm = provisioning_vm(nodes[1]);
        assert_true(orphan->orphan_wall_usec && orphan->info.owner == VM_AMBIGUOUS);
        assert_true(vm->stage == VM_UNKNOWN && vm->info.owner == VM_OURS && *vm->info.id);
        assert_string_equal(vm->info.location, zones[1]);
        assert_int_equal(nodes[2]->provisioning.intent.stage, INTENT_DOWN);
        const struct provisioning *third = &nodes[3]->provisioning;
        assert_true(third->intent.stage == INTENT_UP && third->intent.ordered);
        assert_true(third->order->inherited && third->intent.pinned == 2);
        assert_true(third->order == first_order(world) && !TAILQ_NEXT(third->order, link));
        assert_true(nodes[4]->provisioning.intent.group &&
                    nodes[4]->provisioning.intent.group == nodes[5]->provisioning.intent.group);
    }
}

static void test_the_resume_file_of_each_release_gives_the_jobs(UNUSED void **state)
{
    static const char text[] = "{\"jobs\": [{\"nodes\": \"n[1-2]\"}, {\"nodes\": \"n3\"}, 7,"
                               "{\"nodes_alloc\": \"n[4-9]\", \"nodes_resume\": \"n4,m5\"}]}";
    CLEANUP(power_request_done) struct power_request request = {0};
    assert_int_equal(power_request_read_jobs(&request, text, sizeof text, NULL), 0);
    CLEANUP(freep) char *jobs = strv_join(&request.jobs, " ");
    assert_string_equal(jobs, "n[1-2] n4,m5");
}

static void random_step(struct world *world, uint64_t *seed)
{
    size_t index = test_random(seed) % (NODES - 1);
    CLEANUP(freep) char *pair = xasprintf("n[%zu-%zu]", index, index + 1);
    CLEANUP(freep) char *one = xasprintf("n%zu", index);
    static const enum power_fault faults[] = {
        POWER_OK, POWER_OK, POWER_OK, POWER_THROTTLED, POWER_QUOTA, POWER_UNSURE, POWER_CONFLICT};
    uint64_t choice = test_random(seed) % 12;
    if (choice == 0)
        call(world, POWER_RESUME, pair, pair, false);
    else if (choice <= 2)
        call(world, choice == 1 ? POWER_RESUME : POWER_SUSPEND, one, "",
             test_random(seed) % 4 == 0);
    else if (choice == 3)
        restart(world);
    else if (choice == 4)
        put_vm(world, index, (int)(test_random(seed) % ZONES), VM_GONE);
    else if (choice == 5)
        list(world, test_random(seed) % 4 ? POWER_OK : POWER_UNSURE);
    else if (choice <= 8 && first_order(world))
        carry_out(world, first_order(world), faults[test_random(seed) % ARRAY_LEN(faults)]);
    else
        plan(world);
    pass(world, (int64_t)(test_random(seed) % USEC_PER_SEC));
}

/* create() checks that no VM is ever doubled. */
static void test_whatever_happens_each_node_ends_as_asked_or_failed(UNUSED void **state)
{
    for (uint64_t round = 1; round <= 300; round++) {
        void *made;
        setup(&made);
        struct world *world = made;
        uint64_t seed = round;
        world->model.resumes_by_muster = round % 2;
        world->set.on_suspend = VM_DELETE + round % 3;
        world->room[0] = world->room[1] = 2 + (int)(round % 5);
        for (int step = 0; step < 150; step++) {
            random_step(world, &seed);
            for (size_t i = 0; i < NODES; i++) /* recovery powers a failed node down */
                if (world->finals[i]) {
                    world->finals[i] = 0;
                    CLEANUP(freep) char *name = xasprintf("n%zu", i);
                    call(world, POWER_SUSPEND, name, "", false);
                }
        }
        pass(world, USEC_PER_MINUTE);
        settle(world, NULL);
        for (size_t i = 0; i < NODES; i++) {
            bool live = vm_is_live(&world->vms[i][0]) || vm_is_live(&world->vms[i][1]);
            if (!world->finals[i] && live != (world->power[i] == NODE_BOOTING))
                fail_msg("round %" PRIu64 ": n%zu %s", round, i,
                         live ? "leaked" : "waits for ever");
        }
        teardown(&made);
    }
}

#define WITH_WORLD(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_WORLD(test_jobs_share_an_order_and_a_broken_one_tries_alone),
        WITH_WORLD(test_jobs_that_share_a_node_stand_or_fall_together),
        WITH_WORLD(test_a_cooldown_steers_jobs_as_large_and_ends),
        WITH_WORLD(test_a_cooldown_fails_no_job_unasked_and_grows_until_the_cloud_has_room),
        WITH_WORLD(test_orders_keep_within_the_providers_limits),
        WITH_WORLD(test_any_verb_is_batched_up_to_the_providers_limit),
        WITH_WORLD(test_a_stock_out_of_many_jobs_fails_each_node_once),
        WITH_WORLD(test_a_resume_does_not_queue_behind_suspends),
        WITH_WORLD(test_a_reboot_is_told_from_a_retry),
        WITH_WORLD(test_a_suspend_that_the_cloud_refuses_becomes_a_stop),
        WITH_WORLD(test_an_old_request_needs_the_schedulers_word_and_then_expires),
        WITH_WORLD(test_a_request_that_comes_late_or_twice_changes_nothing),
        WITH_WORLD(test_failures_that_go_on_fail_the_node),
        WITH_WORLD(test_a_vm_that_a_listing_lacks_is_asked_for_before_its_node_fails),
        WITH_WORLD(test_a_vm_that_moved_is_still_the_nodes_and_a_duplicate_waits),
        WITH_WORLD(test_an_orphan_is_spared_by_a_partial_listing_and_by_a_resume),
        WITH_WORLD(test_a_boot_from_an_outdated_file_is_begun_again_once),
        WITH_WORLD(test_a_lost_resume_is_made_up_once_and_only_where_all_are_ours),
        WITH_WORLD(test_a_lost_resume_replaces_only_a_vm_from_before_the_node_was_off),
        WITH_WORLD(test_an_identity_counts_only_for_a_boot_under_way),
        WITH_WORLD(test_an_old_delete_is_no_news_of_a_newer_vm),
        WITH_WORLD(test_an_old_stop_is_no_news_of_a_vm_that_has_started_since),
        WITH_WORLD(test_an_old_refusal_fails_nothing),
        WITH_WORLD(test_a_listing_that_lags_stops_no_vm),
        WITH_WORLD(test_a_vm_stays_ours_without_its_label),
        WITH_WORLD(test_a_node_that_may_run_on_an_unknown_vm_does_not_fail),
        WITH_WORLD(test_an_ambiguous_label_needs_a_node_to_account_for_it),
        WITH_WORLD(test_a_silent_scheduler_delays_no_boot_and_costs_no_vm),
        WITH_WORLD(test_a_node_is_let_go_once_nothing_is_in_hand_for_it),
        WITH_WORLD(test_the_files_of_0_1_1_are_taken_up),
        cmocka_unit_test(test_the_resume_file_of_each_release_gives_the_jobs),
        cmocka_unit_test(test_whatever_happens_each_node_ends_as_asked_or_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
