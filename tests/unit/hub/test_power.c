/* The power table, driven by a model of a cloud and a clock that the test moves. */
#include "support.h"

#include "base/hostlist.h"
#include "hub/power/table.h"

#define NODES 12
#define ZONES 2

static char *zone_names[] = {"a", "b", NULL};
static struct nodeset set = {"main", "p", {zone_names, ZONES, 0}, VM_DELETE};

static const struct nodeset *nodeset_of(UNUSED void *self, const char *node)
{
    return *node == 'n' ? &set : NULL;
}

static const struct power_provider provider = {
    .order_limit = 5000, .creates_limit = 10, .creating_limit = 8000, .nodeset_of = nodeset_of};

struct world {
    struct power_table table;
    struct moment now;
    enum node_power power[NODES];
    struct vm vms[NODES][ZONES];
    int room[ZONES];
    size_t down_at_once;
    int finals[NODES];
    char last_reason[1024];
};

static size_t index_of(const char *name)
{
    return strtoul(name + 1, NULL, 10) % NODES;
}

static void on_event(struct event *event, void *arg)
{
    struct world *world = arg;
    if (json_is_true(json_object_get(event->data, "final"))) {
        world->finals[index_of(event->node)]++;
        VM_SET(world->last_reason, json_get_string(event->data, "reason"));
    }
    json_decref(event->data);
}

static void table_init(struct world *world)
{
    world->table = (struct power_table){.provider = &provider,
                                        .sole_resumer = world->table.sole_resumer,
                                        .emit = on_event,
                                        .arg = world};
    CLEANUP(config_freep) struct config *config = test_config("");
    assert_int_equal(power_config_read(config, &world->table.config, NULL), 0);
}

static void pass(struct world *world, int64_t usec)
{
    world->now.usec += usec;
    world->now.wall_usec += usec;
}

static void list(struct world *world, enum power_fault fault)
{
    struct vm found[NODES * ZONES];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(found); i++)
        if (world->vms[i / ZONES][i % ZONES].state != VM_ABSENT)
            found[count++] = world->vms[i / ZONES][i % ZONES];
    pass(world, 1);
    power_table_listed(&world->table, found, count, &(struct power_result){fault, "trouble", NULL},
                       world->now.usec);
}

static int setup(void **state)
{
    struct world *world = *state = NEW(struct world);
    world->now = (struct moment){USEC_PER_SEC, 20000 * USEC_PER_DAY};
    world->room[0] = world->room[1] = NODES;
    world->down_at_once = SIZE_MAX;
    set.on_suspend = VM_DELETE;
    table_init(world);
    list(world, POWER_OK);
    return 0;
}

static int teardown(void **state)
{
    power_table_done(&((struct world *)*state)->table);
    free(*state);
    return 0;
}

static struct vm *put_vm(struct world *world, size_t index, int zone, enum vm_state state)
{
    struct vm *vm = &world->vms[index][zone];
    *vm = (struct vm){
        .project = "p", .state = state, .ours = true, .started_usec = world->now.wall_usec};
    snprintf(vm->name, sizeof vm->name, "n%zu", index);
    VM_SET(vm->zone, zone_names[zone]);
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
    power_table_request(&world->table, &request, world->now);
}

static void plan(struct world *world)
{
    pass(world, USEC_PER_MSEC);
    struct power_node *node;
    MAP_FOREACH(node, &world->table.nodes) {
        enum node_power power = world->power[index_of(node->vm.name)];
        bool goes_on = power == NODE_BOOTING && node->booting_usec;
        power_node_shown(node, &(struct sighting){power, false,
                                                  goes_on ? node->booting_usec : world->now.usec,
                                                  world->now.usec});
        struct vm vm = node->vm;
        vm.state = world->vms[index_of(vm.name)][*vm.zone == 'b'].state;
        if (node->doubt && !node->order)
            power_node_seen(&world->table, node, &vm, world->now.usec);
    }
    CLEANUP(power_request_done) struct power_request lost;
    power_find_lost_resume(&world->table, world->now, &lost);
    power_table_request(&world->table, &lost, world->now);
    power_plan(&world->table, world->down_at_once, world->now);
    power_reconcile(&world->table, world->now);
}

static enum power_fault create(struct world *world, const struct power_order *order, int zone)
{
    int room = world->room[zone];
    for (size_t i = 0; i < NODES; i++)
        room -= vm_is_live(&world->vms[i][zone]);
    size_t count = order->order.names.count;
    size_t made = room < (int)order->order.at_least ? 0 : MIN((size_t)room, count);
    for (size_t i = 0; i < made; i++) {
        /* Every other name first, so that a shortage spreads over the jobs. */
        const char *name =
            order->order.names.items[2 * i < count ? 2 * i : 2 * i - count + !(count % 2)];
        assert_int_equal(world->vms[index_of(name)][0].state, VM_ABSENT);
        assert_int_equal(world->vms[index_of(name)][1].state, VM_ABSENT);
        power_node_seen(&world->table, power_order_node(&world->table, order, name),
                        put_vm(world, index_of(name), zone, VM_RUNNING), world->now.usec);
    }
    return made == count ? POWER_OK : POWER_STOCKOUT;
}

static void carry_out(struct world *world, struct power_order *order, enum power_fault fault)
{
    pass(world, USEC_PER_MSEC);
    enum vm_verb verb = order->order.verb;
    int zone = *order->order.zone == 'b';
    if (fault == POWER_OK && verb == VM_CREATE)
        fault = create(world, order, zone);
    else if (fault == POWER_OK)
        put_vm(world, index_of(order->order.names.items[0]), zone,
               vm_verb_boots(verb) ? VM_RUNNING
               : verb == VM_DELETE ? VM_ABSENT
               : verb == VM_STOP   ? VM_STOPPED
                                   : VM_SUSPENDED);
    power_order_ended(&world->table, order, &(struct power_result){fault, "no room", NULL},
                      world->now);
}

/* Runs until nothing is left to do, and checks the orders that this took. */
static void settle(struct world *world, const char *expected)
{
    CLEANUP(strv_done) struct strv done = {0};
    for (int idle = 0; idle < 2; idle = world->table.orders.count ? 0 : idle + 1) {
        struct power_order *order;
        MAP_FOREACH(order, &world->table.orders) {
            CLEANUP(freep) char *names = hostlist_format(&order->order.names);
            strv_take(&done, xasprintf("%s %s %s", vm_verb_names[order->order.verb], names,
                                       order->order.zone));
            carry_out(world, order, POWER_OK);
        }
        assert_true(done.count < 200);
        list(world, POWER_OK);
        plan(world);
    }
    CLEANUP(freep) char *text = strv_join(&done, "; ");
    if (expected)
        assert_string_equal(text, expected);
}

static void restart(struct world *world)
{
    JSON_AUTO json_t *state = power_table_save(&world->table, world->now);
    power_table_done(&world->table);
    table_init(world);
    assert_int_equal(power_table_load(&world->table, state, world->now, NULL), 0);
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

static void test_a_rest_spares_smaller_jobs_and_ends(void **state)
{
    struct world *world = *state;
    world->room[0] = world->room[1] = 1;
    call(world, POWER_RESUME, "n[0-1]", "n[0-1]", false);
    settle(world, "create n[0-1] a; create n[0-1] b");
    call(world, POWER_RESUME, "n[2-4]", "n[2-3]", false);
    settle(world, "create n4 a");
    assert_contains(world->last_reason,
                    "node set main rests until 2024-10-04T00:02:00Z after no room");
    pass(world, 2 * USEC_PER_MINUTE);
    world->room[0] = NODES;
    call(world, POWER_RESUME, "n[2-3]", "n[2-3]", false);
    settle(world, "create n[2-3] a");
}

static void test_orders_keep_within_the_providers_limits(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n[1-9000]", "", false);
    plan(world);
    const struct map *orders = &world->table.orders;
    assert_int_equal(orders->count, 2);
    assert_int_equal(((struct power_order *)orders->first->value)->order.names.count, 5000);
    assert_int_equal(((struct power_order *)orders->last->value)->order.names.count, 3000);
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
    set.on_suspend = VM_SUSPEND;
    put_vm(world, 0, 0, VM_RUNNING);
    call(world, POWER_SUSPEND, "n0", "", false);
    list(world, POWER_OK);
    plan(world);
    carry_out(world, world->table.orders.first->value, POWER_ERROR);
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
    power_table_request(&world->table, &late, world->now);
    assert_int_equal(power_node_add(&world->table, "n0")->intent.wish, WISH_UP);
}

static void test_failures_that_go_on_fail_the_node(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", false);
    int tries = 0;
    for (int second = 0; second < 300; second++, pass(world, USEC_PER_SEC)) {
        plan(world);
        tries += (int)world->table.orders.count;
        if (world->table.orders.count)
            carry_out(world, world->table.orders.first->value, POWER_THROTTLED);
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
    power_table_listed(&world->table, NULL, 0, &(struct power_result){0}, world->now.usec);
    plan(world);
    assert_int_equal(world->finals[0], 0);
    put_vm(world, 0, 0, VM_ABSENT);
    settle(world, "");
    assert_int_equal(world->finals[0], 1);
}

static void test_a_vm_that_moved_is_still_the_nodes_and_a_twin_waits(void **state)
{
    struct world *world = *state;
    world->table.config.delete_orphans = true;
    world->power[0] = NODE_UP;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    put_vm(world, 0, 0, VM_ABSENT);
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
    world->table.config.delete_orphans = true;
    put_vm(world, 0, 0, VM_RUNNING);
    settle(world, "");
    pass(world, USEC_PER_HOUR);
    plan(world);
    list(world, POWER_PARTIAL);
    plan(world);
    assert_int_equal(world->table.orders.count, 0);
    world->power[0] = NODE_BOOTING;
    settle(world, "");
}

static void test_a_boot_from_an_outdated_file_is_begun_again_once(void **state)
{
    struct world *world = *state;
    call(world, POWER_RESUME, "n0", "", false);
    settle(world, "create n0 a");
    restart(world);
    world->vms[0][0].state = VM_ABSENT;
    settle(world, "create n0 a");
    assert_int_equal(world->finals[0], 0);
    world->vms[0][0].state = VM_ABSENT;
    settle(world, "");
    assert_int_equal(world->finals[0], 1);
}

static void show_booting_unasked(struct world *world, size_t index)
{
    CLEANUP(freep) char *name = xasprintf("n%zu", index);
    power_node_add(&world->table, name);
    world->power[index] = NODE_BOOTING;
    settle(world, "");
    pass(world, 4 * USEC_PER_SEC);
}

static void test_a_lost_resume_is_made_up_once_and_only_where_all_are_ours(void **state)
{
    struct world *world = *state;
    show_booting_unasked(world, 0);
    settle(world, "");
    world->table.sole_resumer = true;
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
    world->table.sole_resumer = true;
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
    const struct power_node *node = power_node_add(&world->table, "n0");
    assert_non_null(power_identity_unexpected(node, NODE_BOOTING, 0, &retry));
    list(world, POWER_OK);
    plan(world);
    assert_true(power_identity_unexpected(node, NODE_BOOTING, 0, &retry) && retry);
    settle(world, "reset n0 a");
    assert_null(power_identity_unexpected(node, NODE_BOOTING, 1, &retry));
    assert_non_null(power_identity_unexpected(node, NODE_BOOTING, world->now.usec, &retry));
    assert_non_null(power_identity_unexpected(node, NODE_UP, 0, &retry));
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
        world->vms[index][test_random(seed) % ZONES].state = VM_ABSENT;
    else if (choice == 5)
        list(world, test_random(seed) % 4 ? POWER_OK : POWER_UNSURE);
    else if (choice <= 8 && world->table.orders.count)
        carry_out(world, world->table.orders.first->value,
                  faults[test_random(seed) % ARRAY_LEN(faults)]);
    else
        plan(world);
    pass(world, (int64_t)(test_random(seed) % USEC_PER_SEC));
}

/* create() checks that no VM is ever doubled. */
static void test_whatever_happens_each_node_ends_as_wished_or_failed(UNUSED void **state)
{
    for (uint64_t round = 1; round <= 300; round++) {
        void *made;
        setup(&made);
        struct world *world = made;
        uint64_t seed = round;
        world->table.sole_resumer = round % 2;
        set.on_suspend = VM_DELETE + round % 3;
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
    /* The table logs each order. cmocka then reports a failure's details on stdout. */
    cmocka_set_message_output(CM_OUTPUT_TAP);
    stderr = must(fopen("/dev/null", "w"));
    const struct CMUnitTest tests[] = {
        WITH_WORLD(test_jobs_share_an_order_and_a_broken_one_tries_alone),
        WITH_WORLD(test_jobs_that_share_a_node_stand_or_fall_together),
        WITH_WORLD(test_a_rest_spares_smaller_jobs_and_ends),
        WITH_WORLD(test_orders_keep_within_the_providers_limits),
        WITH_WORLD(test_a_resume_does_not_queue_behind_suspends),
        WITH_WORLD(test_a_reboot_is_told_from_a_retry),
        WITH_WORLD(test_a_suspend_that_the_cloud_refuses_becomes_a_stop),
        WITH_WORLD(test_an_old_request_needs_the_schedulers_word_and_then_expires),
        WITH_WORLD(test_a_request_that_comes_late_or_twice_changes_nothing),
        WITH_WORLD(test_failures_that_go_on_fail_the_node),
        WITH_WORLD(test_a_vm_that_a_listing_lacks_is_asked_for_before_its_node_fails),
        WITH_WORLD(test_a_vm_that_moved_is_still_the_nodes_and_a_twin_waits),
        WITH_WORLD(test_an_orphan_is_spared_by_a_partial_listing_and_by_a_resume),
        WITH_WORLD(test_a_boot_from_an_outdated_file_is_begun_again_once),
        WITH_WORLD(test_a_lost_resume_is_made_up_once_and_only_where_all_are_ours),
        WITH_WORLD(test_a_lost_resume_replaces_only_a_vm_from_before_the_node_was_off),
        WITH_WORLD(test_an_identity_counts_only_for_a_boot_under_way),
        cmocka_unit_test(test_the_resume_file_of_each_release_gives_the_jobs),
        cmocka_unit_test(test_whatever_happens_each_node_ends_as_wished_or_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
