/* From wishes to orders. */
#include "hub/power/events.h"
#include "hub/power/table.h"
#include "io/log.h"

/* How long a resume that the scheduler never agreed to, such as one typed by hand, is pursued. */
#define UNAGREED_USEC (5 * USEC_PER_MINUTE)
#define GATHER_USEC (50 * USEC_PER_MSEC)
#define GATHER_LONGEST_USEC (2 * USEC_PER_SEC)

enum step { STEP_WAIT, STEP_WATCH, STEP_FULFILLED, STEP_VANISHED, STEP_FOREIGN, STEP_ORDER };

/* Nodes of one set that are made together or not at all. */
struct unit {
    struct power_node **nodes;
    size_t count;
    unsigned zone;
    bool alone, blocked;
};

struct plan {
    struct power_table *table;
    struct moment now;
    size_t room;
    struct power_needs needs;
    struct map units;
    struct map filling; /* the order to create that takes more units, by set and zone */
    size_t creates, creating;
};

bool power_wish_stands(const struct power_table *table, const struct power_node *node,
                       struct moment now)
{
    const struct intent *intent = &node->intent;
    int64_t age = now.wall_usec - intent->asked_usec;
    if (intent->wish == WISH_NONE || age > table->config.request_lifetime_usec)
        return false;
    if (node->looked_usec < intent->heard_usec)
        return true; /* for all that is known yet */
    if (node->power == NODE_UP)
        return false;
    if (intent->wish == WISH_DOWN)
        return node->power != NODE_BOOTING || intent->source == BY_ROLLBACK;
    return node->power == NODE_BOOTING ||
           (!intent->agreed && age < (intent->announced ? UNAGREED_USEC : POWER_FRESH_USEC));
}

/* What brings a VM that exists to a fresh boot. */
static enum step step_to_reuse(const struct power_node *node, enum vm_verb *verb)
{
    const struct intent *intent = &node->intent;
    bool kept = intent->reboot || node->set->on_suspend != VM_DELETE;
    if (node->vm.state == VM_STOPPING)
        return STEP_WATCH;
    if (intent->replace || !kept)
        *verb = VM_DELETE;
    else if (node->vm.state == VM_STOPPED)
        *verb = VM_START;
    else if (node->vm.state == VM_SUSPENDED)
        *verb = intent->reboot ? VM_STOP : VM_WAKE;
    else if (node->vm.state == VM_RUNNING)
        *verb = VM_RESET;
    else
        return STEP_WATCH;
    return STEP_ORDER;
}

static enum step step_up(struct power_table *table, struct power_node *node, enum vm_verb *verb)
{
    struct intent *intent = &node->intent;
    const struct vm *vm = &node->vm;
    if (intent->booted && vm->ours && vm_is_live(vm))
        return STEP_WATCH;
    if (intent->booted && !intent->restored)
        return STEP_VANISHED;
    /* That boot may have been an earlier power-up's, whose VM the hub itself removed. */
    table->changed |= intent->booted;
    intent->booted = intent->restored = false;
    if (vm->state == VM_ABSENT) {
        intent->replace = false;
        *verb = VM_CREATE;
        return table->surveyed_usec ? STEP_ORDER : STEP_WATCH;
    }
    if (!vm->ours)
        return STEP_FOREIGN;
    if (node->seen_usec < intent->heard_usec)
        return STEP_WATCH;
    /* It started after the request, so it was started for it, whoever did that. */
    if (vm_is_live(vm) && vm->started_usec >= intent->asked_usec && !intent->replace) {
        intent->booted = table->changed = true;
        intent->boot_usec = intent->asked_usec;
        return STEP_WATCH;
    }
    return step_to_reuse(node, verb);
}

static enum step step_down(const struct power_table *table, const struct power_node *node,
                           enum vm_verb *verb)
{
    const struct intent *intent = &node->intent;
    enum vm_state state = node->vm.state;
    bool seen = node->seen_usec >= intent->heard_usec;
    bool listed = table->listed_usec >= intent->heard_usec;
    if (state == VM_ABSENT || !node->vm.ours)
        return seen || listed ? STEP_FULFILLED : STEP_WATCH;
    if (!seen || state == VM_STOPPING ||
        (intent->source == BY_RECONCILE && (!listed || table->listing_problem)))
        return STEP_WATCH;
    *verb = !node->set || node->twin ? VM_DELETE : node->set->on_suspend;
    if (*verb == VM_DELETE)
        return STEP_ORDER;
    if (intent->stop_instead)
        *verb = VM_STOP;
    return state == VM_RUNNING ? STEP_ORDER : state == VM_STARTING ? STEP_WATCH : STEP_FULFILLED;
}

static void come_again(struct plan *plan, int64_t usec)
{
    if (!plan->needs.again_usec || usec < plan->needs.again_usec)
        plan->needs.again_usec = usec;
}

static struct unit *unit_of(struct plan *plan, const struct power_node *node)
{
    CLEANUP(freep)
    char *key = node->intent.group ? xasprintf("%s %u", node->set->name, node->intent.group)
                                   : xstrdup(node->vm.name);
    struct unit *unit = map_get(&plan->units, key);
    if (!unit)
        map_put(&plan->units, key, unit = NEW(struct unit));
    return unit;
}

static void unit_add(struct unit *unit, struct power_node *node)
{
    if (!(unit->count & (unit->count - 1)))
        unit->nodes = xreallocarray(unit->nodes, MAX(2 * unit->count, 1), sizeof *unit->nodes);
    unit->nodes[unit->count++] = node;
    unit->zone = MAX(unit->zone, node->intent.zone);
    unit->alone |= node->intent.alone;
}

static void unit_free(void *unit)
{
    free(((struct unit *)unit)->nodes);
    free(unit);
}

static void assign(struct power_order *order, struct power_node *node)
{
    power_order_take(order, node);
    node->intent.ordered = true;
    if (vm_verb_boots(order->order.verb))
        node->intent.boot_usec = order->made_usec;
}

static void order_one(struct plan *plan, struct power_node *node, enum vm_verb verb)
{
    bool awaited = node->intent.wish == WISH_UP;
    if (!awaited && !plan->room)
        return;
    plan->room -= !awaited;
    struct vm_order order = {.verb = verb, .set = node->set};
    VM_SET(order.project, node->vm.project);
    VM_SET(order.zone, node->vm.zone);
    assign(power_order_add(plan->table, &order, plan->now), node);
    node->order->awaited = awaited;
}

static void watch(struct plan *plan, struct power_node *node)
{
    struct power_table *table = plan->table;
    const struct intent *intent = &node->intent;
    plan->needs.listing |= !intent->booted || node->power == NODE_BOOTING;
    if (intent->booted)
        return;
    if (node->vm.state != VM_ABSENT || intent->wish == WISH_DOWN)
        plan->needs.listing_usec = MAX(plan->needs.listing_usec, intent->heard_usec);
    bool blind = table->listing_problem && node->seen_usec < intent->heard_usec;
    bool overdue = plan->now.usec - intent->heard_usec > table->config.retry_for_usec;
    if (intent->wish == WISH_UP && blind && (overdue || table->listing_refused)) {
        CLEANUP(freep) char *reason = xasprintf("cannot list VMs: %s", table->listing_problem);
        power_node_fail(table, node, &(struct power_failure){"error", reason, .whole_job = true},
                        plan->now);
    }
}

static void fail_for_vm(struct plan *plan, struct power_node *node, enum step step)
{
    const struct vm *vm = &node->vm;
    const char *fate = vm->state == VM_ABSENT || !vm->ours ? "deleted" : "stopped";
    CLEANUP(freep)
    char *reason = step == STEP_VANISHED
                       ? xasprintf("the VM in %s was %s while it booted", vm->zone, fate)
                       : xasprintf("a VM named %s in %s lacks this cluster's label; remove or "
                                   "rename it",
                                   vm->name, vm->zone);
    power_node_fail(plan->table, node,
                    &(struct power_failure){step == STEP_VANISHED ? "vanished" : "error", reason,
                                            vm->zone, .whole_job = step == STEP_FOREIGN},
                    plan->now);
}

static void end_wish(struct power_table *table, struct power_node *node, struct moment now)
{
    const struct intent *intent = &node->intent;
    if (!intent->announced || (intent->wish == WISH_DOWN && intent->source == BY_SCHEDULER))
        log_about(LOG_WARNING, node->vm.name, NULL,
                  "%s: dropped the request to %s from %s ago, which is too old or no longer what "
                  "the scheduler shows",
                  node->vm.name, power_verb_names[intent->verb],
                  FORMAT_DURATION(now.wall_usec - intent->asked_usec));
    power_set_intent(table, node, (struct intent){0});
}

void power_expire(struct power_table *table, struct moment now)
{
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes)
        if (node->intent.wish != WISH_NONE &&
            now.wall_usec - node->intent.asked_usec > table->config.request_lifetime_usec)
            end_wish(table, node, now);
}

static void fulfil(struct plan *plan, struct power_node *node)
{
    node->gone = false;
    power_set_intent(plan->table, node, (struct intent){0});
}

/* Returns false if the wish is over. */
static bool confirm_wish(struct plan *plan, struct power_node *node)
{
    struct power_table *table = plan->table;
    struct intent *intent = &node->intent;
    if (!power_wish_stands(table, node, plan->now)) {
        end_wish(table, node, plan->now);
        return false;
    }
    table->changed |= !intent->announced || (!intent->agreed && node->power == NODE_BOOTING);
    intent->agreed |= node->power == NODE_BOOTING;
    if (!intent->announced) {
        intent->announced = true;
        struct event event = power_call_event(intent->verb, node->vm.name, intent->asked_usec);
        table->emit(&event, table->arg);
    }
    if (intent->wish == WISH_UP && !node->set)
        power_node_fail(
            table, node,
            &(struct power_failure){"error", "no [nodeset] section lists it", .whole_job = true},
            plan->now);
    return intent->wish != WISH_NONE;
}

static void plan_node(struct plan *plan, struct power_node *node)
{
    const struct intent *intent = &node->intent;
    enum vm_verb verb = VM_CREATE;
    enum step step = STEP_WAIT;
    if (node->looked_usec >= intent->heard_usec) {
        if (!confirm_wish(plan, node))
            return;
        if (plan->now.usec < intent->not_before_usec)
            come_again(plan, intent->not_before_usec);
        else if (!node->order && !node->doubt)
            step = intent->wish == WISH_UP ? step_up(plan->table, node, &verb)
                                           : step_down(plan->table, node, &verb);
    }

    bool creates = step == STEP_ORDER && verb == VM_CREATE;
    if (creates)
        unit_add(unit_of(plan, node), node);
    else if (intent->group && node->set && !intent->booted)
        unit_of(plan, node)->blocked = true; /* its job's other nodes wait for it */

    if (step == STEP_ORDER && !creates)
        order_one(plan, node, verb);
    else if (step == STEP_WATCH)
        watch(plan, node);
    else if (step == STEP_FULFILLED)
        fulfil(plan, node);
    else if (step == STEP_VANISHED || step == STEP_FOREIGN)
        fail_for_vm(plan, node, step);
}

static void refuse(struct plan *plan, const struct unit *unit)
{
    const struct zone_rest *first = power_first_rest(plan->table, unit->nodes[0]->set, unit->zone);
    CLEANUP(freep) char *reason = power_rest_reason(first);
    power_node_fail(plan->table, unit->nodes[0],
                    &(struct power_failure){power_class_of(first->fault), reason,
                                            .until_usec = first->until_usec, .whole_job = true},
                    plan->now);
}

static struct power_order *order_with_room(struct plan *plan, const struct nodeset *set,
                                           unsigned zone, size_t count, bool alone)
{
    const struct power_provider *provider = plan->table->provider;
    if (plan->creating + count > provider->creating_limit)
        return NULL;
    CLEANUP(freep) char *key = xasprintf("%s %u", set->name, zone);
    struct power_order *order = alone ? NULL : map_get(&plan->filling, key);
    if (order && order->order.names.count + count <= provider->order_limit)
        return order;
    if (plan->creates >= provider->creates_limit)
        return NULL;
    plan->creates++;
    plan->table->last_create_usec = plan->now.usec;
    struct vm_order fresh = {.verb = VM_CREATE, .set = set, .at_least = count};
    VM_SET(fresh.project, set->project);
    VM_SET(fresh.zone, set->zones.items[zone]);
    order = power_order_add(plan->table, &fresh, plan->now);
    if (!alone)
        map_put(&plan->filling, key, order);
    return order;
}

static void order_unit(struct plan *plan, const struct unit *unit, unsigned zone)
{
    for (size_t first = 0, count; first < unit->count; first += count) {
        count = MIN(unit->count - first, plan->table->provider->order_limit);
        struct power_order *order =
            order_with_room(plan, unit->nodes[0]->set, zone, count, unit->alone);
        if (!order)
            return;
        order->jobs++;
        order->order.at_least = MIN(order->order.at_least, count);
        plan->creating += count;
        for (size_t i = first; i < first + count; i++) {
            unit->nodes[i]->intent.zone = zone;
            assign(order, unit->nodes[i]);
        }
    }
}

static bool is_due(const struct unit *unit)
{
    return unit->count && !unit->blocked && unit->nodes[0]->intent.wish == WISH_UP;
}

static void plan_creates(struct plan *plan)
{
    struct power_table *table = plan->table;
    const struct power_order *running;
    MAP_FOREACH(running, &table->orders) {
        plan->creates += running->order.verb == VM_CREATE;
        plan->creating += running->order.verb == VM_CREATE ? running->order.names.count : 0;
    }
    /* The first create leaves at once. The fewer that may still run, the longer each one gathers.
     */
    int64_t gather_usec = MIN(GATHER_USEC << MIN(plan->creates, 16), GATHER_LONGEST_USEC);
    int64_t due_usec = plan->creates ? table->last_create_usec + gather_usec : 0;

    /* Refusals come first, since each takes its job's nodes in other sets with it. */
    struct unit *unit;
    MAP_FOREACH(unit, &plan->units) {
        if (!is_due(unit) || unit->alone)
            continue;
        int zone = power_next_zone(table, unit->nodes[0]->set, unit->zone, unit->count, plan->now);
        if (zone < 0)
            refuse(plan, unit);
        else
            unit->zone = zone;
    }
    MAP_FOREACH(unit, &plan->units) {
        if (is_due(unit) && plan->now.usec < due_usec)
            come_again(plan, due_usec);
        else if (is_due(unit))
            order_unit(plan, unit, unit->zone);
    }
}

struct power_needs power_plan(struct power_table *table, size_t room, struct moment now)
{
    struct plan plan = {.table = table, .now = now, .room = room};
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes)
        if (node->intent.wish != WISH_NONE)
            plan_node(&plan, node);
    plan_creates(&plan);
    map_done(&plan.units, unit_free);
    map_done(&plan.filling, NULL);
    return plan.needs;
}
