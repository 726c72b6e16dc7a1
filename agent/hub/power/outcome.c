/* What follows from the end of an order: the next zone, a rest, another try, or a failed node. */
#include "base/hostlist.h"
#include "hub/power/events.h"
#include "hub/power/table.h"
#include "io/log.h"

/* How the nodes of one job fared in an order to create. */
struct tally {
    size_t size, made;
};

static char *rest_key(const struct nodeset *set, unsigned zone)
{
    return xasprintf("%s %u", set->name, zone);
}

static const struct zone_rest *rest_of(const struct power_table *table, const struct nodeset *set,
                                       unsigned zone)
{
    CLEANUP(freep) char *key = rest_key(set, zone);
    return map_get(&table->rests, key);
}

int power_next_zone(const struct power_table *table, const struct nodeset *set, unsigned from,
                    size_t size, struct moment now)
{
    for (unsigned zone = from; zone < set->zones.count; zone++) {
        const struct zone_rest *rest = rest_of(table, set, zone);
        if (!rest || rest->until_usec <= now.wall_usec || size < rest->size)
            return (int)zone;
    }
    return -1;
}

const struct zone_rest *power_first_rest(const struct power_table *table, const struct nodeset *set,
                                         unsigned from)
{
    const struct zone_rest *first = rest_of(table, set, from);
    for (unsigned zone = from + 1; zone < set->zones.count; zone++) {
        const struct zone_rest *rest = rest_of(table, set, zone);
        if (rest->until_usec < first->until_usec)
            first = rest;
    }
    return first;
}

char *power_rest_reason(const struct zone_rest *rest)
{
    return xasprintf("node set %s rests until %.19sZ after %s", rest->set->name,
                     FORMAT_TIME(rest->until_usec), rest->reason);
}

static void rest_zone(struct power_table *table, const struct nodeset *set, unsigned zone,
                      size_t size, const struct power_result *result, struct moment now)
{
    CLEANUP(freep) char *key = rest_key(set, zone);
    struct zone_rest *rest = map_get(&table->rests, key);
    if (!rest)
        map_put(&table->rests, key, rest = NEW(struct zone_rest));
    if (rest->until_usec > now.wall_usec)
        size = MIN(size, rest->size);
    free(rest->reason);
    *rest = (struct zone_rest){now.wall_usec + table->config.rest_usec,
                               size,
                               result->fault,
                               xstrdup(result->reason),
                               set,
                               zone};
}

const char *power_class_of(enum power_fault fault)
{
    return fault == POWER_STOCKOUT ? "stockout" : fault == POWER_QUOTA ? "quota" : "error";
}

static void emit(struct power_table *table, const struct power_node *node, enum event_kind kind,
                 const char *zone, json_t *data)
{
    if (node->set)
        json_object_set_new(data, "nodeset", json_string(node->set->name));
    if (!is_empty(zone))
        json_object_set_new(data, "zone", json_string(zone));
    table->emit(&(struct event){.kind = kind, .node = node->vm.name, .data = data}, table->arg);
}

static void emit_failure(struct power_table *table, const struct power_node *node,
                         const struct power_failure *failure, bool final)
{
    json_t *data = power_failure_data(failure->class, failure->reason, final);
    if (failure->until_usec)
        json_object_set_new(data, "until_usec", json_integer(failure->until_usec));
    emit(table, node, EVENT_POWER_FAILED, failure->zone, data);
}

static void emit_vm(struct power_table *table, const struct power_node *node, const char *state)
{
    json_t *data = must(json_pack("{ss}", "state", state));
    if (*node->vm.id)
        json_object_set_new(data, "instance_id", json_text(node->vm.id, VM_TEXT_SIZE));
    if (!node->twin)
        emit(table, node, EVENT_VM, node->vm.zone, data);
    else
        json_decref(data);
}

static void fail_one(struct power_table *table, struct power_node *node,
                     const struct power_failure *failure, struct moment now)
{
    bool ours_to_undo =
        failure->whole_job && (node->intent.booted || node->intent.replace || node->intent.ordered);
    node->gone = false;
    node->failed_usec = now.usec;
    power_set_intent(table, node,
                     ours_to_undo ? (struct intent){.wish = WISH_DOWN,
                                                    .verb = POWER_SUSPEND,
                                                    .source = BY_ROLLBACK,
                                                    .asked_usec = now.wall_usec,
                                                    .heard_usec = now.usec,
                                                    .announced = true}
                                  : (struct intent){0});
    emit_failure(table, node, failure, true);
}

void power_node_fail(struct power_table *table, struct power_node *node,
                     const struct power_failure *failure, struct moment now)
{
    unsigned group = failure->whole_job ? node->intent.group : 0;
    log_about(LOG_WARNING, node->vm.name, NULL, "%s%s: %s", node->vm.name,
              group ? " and the rest of its job" : "", failure->reason);
    fail_one(table, node, failure, now);
    struct power_node *other;
    if (group)
        MAP_FOREACH(other, &table->nodes)
            if (other->intent.group == group && other->power != NODE_UP)
                fail_one(table, other, failure, now);
}

void power_node_retry(struct power_table *table, struct power_node *node, const char *reason,
                      struct moment now)
{
    struct intent *intent = &node->intent;
    if (!intent->failures)
        intent->failing_usec = now.usec;
    if (intent->wish == WISH_UP && !intent->booted &&
        now.usec - intent->failing_usec > table->config.retry_for_usec)
        power_node_fail(table, node, &(struct power_failure){"error", reason, .whole_job = true},
                        now);
    else
        intent->not_before_usec =
            now.usec + backoff_usec(intent->failures++, 250 * USEC_PER_MSEC, USEC_PER_MINUTE);
}

static bool may_pass(enum power_fault fault)
{
    return fault == POWER_THROTTLED || fault == POWER_CONFLICT;
}

static bool was_made(const struct power_order *order, const struct power_node *node)
{
    return node->vm.ours && vm_is_live(&node->vm) && node->vm.started_usec >= order->made_usec;
}

static struct tally *tally_of(struct map *tallies, const struct power_node *node)
{
    CLEANUP(freep)
    char *key = node->intent.group ? xasprintf(" %u", node->intent.group) : xstrdup(node->vm.name);
    struct tally *tally = map_get(tallies, key);
    if (!tally)
        map_put(tallies, key, tally = NEW(struct tally));
    return tally;
}

/* The node's job cannot be had in this zone. */
static void move_on(struct power_table *table, struct power_node *node, size_t size,
                    const char *zone, const struct power_result *result, struct moment now)
{
    struct power_failure failure = {power_class_of(result->fault), result->reason, zone,
                                    .whole_job = true};
    int next = power_next_zone(table, node->set, node->intent.zone + 1, size, now);
    if (next >= 0) {
        node->intent.zone = next;
        node->intent.alone = false;
        emit_failure(table, node, &failure, false);
        return;
    }
    if (power_next_zone(table, node->set, 0, 1, now) < 0)
        failure.until_usec = power_first_rest(table, node->set, 0)->until_usec;
    power_node_fail(table, node, &failure, now);
}

static void node_created(struct power_table *table, const struct power_order *order,
                         struct power_node *node, const struct tally *tally,
                         const struct power_result *result, struct moment now)
{
    struct intent *intent = &node->intent;
    if (tally->made == tally->size || (was_made(order, node) && may_pass(result->fault)))
        return;
    if (may_pass(result->fault)) {
        power_node_retry(table, node, result->reason, now);
        return;
    }
    intent->booted = false;
    intent->replace = was_made(order, node);
    /* The zone had room, and spread it over several jobs: this one may fit by itself. */
    if (tally->made && order->jobs > 1) {
        intent->alone = true;
        return;
    }
    rest_zone(table, node->set, intent->zone, tally->size, result, now);
    move_on(table, node, tally->size, order->order.zone, result, now);
}

static void create_ended(struct power_table *table, const struct power_order *order,
                         const struct power_result *result, struct moment now)
{
    struct map tallies = {0};
    STRV_FOREACH(name, &order->order.names) {
        struct power_node *node = power_order_node(table, order, name);
        bool made = was_made(order, node);
        if (made)
            emit_vm(table, node, "created");
        if (!node->intent.ordered)
            continue;
        node->intent.booted = made;
        struct tally *tally = tally_of(&tallies, node);
        tally->size++;
        tally->made += made;
    }
    STRV_FOREACH(name, &order->order.names) {
        struct power_node *node = power_order_node(table, order, name);
        if (node->intent.ordered)
            node_created(table, order, node, tally_of(&tallies, node), result, now);
    }
    map_done(&tallies, free);
}

static void change_made(struct power_table *table, struct power_node *node, enum vm_verb verb,
                        struct moment now)
{
    struct vm vm = node->vm;
    if (vm_verb_boots(verb)) {
        vm.state = VM_RUNNING;
        vm.started_usec = node->order->made_usec;
        node->intent.booted = node->intent.ordered;
    } else {
        vm.state = verb == VM_DELETE ? VM_ABSENT : verb == VM_STOP ? VM_STOPPED : VM_SUSPENDED;
    }
    power_node_seen(table, node, &vm, now.usec);
    node->listed_live = false;
    emit_vm(table, node,
            vm_verb_boots(verb) ? "started"
            : verb == VM_DELETE ? "deleted"
                                : "stopped");
}

/* A stopped VM cannot start where it is: it gives way to a new one in another zone. */
static void start_refused(struct power_table *table, struct power_node *node,
                          const struct power_result *result, struct moment now)
{
    const struct strv *zones = &node->set->zones;
    int zone = power_name_index(strv_items(zones), node->vm.zone);
    if (zone >= 0)
        rest_zone(table, node->set, zone, 1, result, now);
    struct power_failure failure = {power_class_of(result->fault), result->reason, node->vm.zone,
                                    .whole_job = true};
    int next = power_next_zone(table, node->set, zone == 0, 1, now);
    node->intent.ordered = false;
    if (next < 0 || next == zone) {
        power_node_fail(table, node, &failure, now);
        return;
    }
    node->intent.zone = next;
    node->intent.replace = true;
    emit_failure(table, node, &failure, false);
}

static void change_ended(struct power_table *table, const struct power_order *order,
                         const struct power_result *result, struct moment now)
{
    enum vm_verb verb = order->order.verb;
    enum power_fault fault = result->fault;
    struct power_node *node = power_order_node(table, order, order->order.names.items[0]);
    if (fault == POWER_OK) {
        change_made(table, node, verb, now);
        return;
    }
    node->doubt = true;
    if (!node->intent.ordered)
        return;
    if (vm_verb_boots(verb) && fault == POWER_STOCKOUT) {
        start_refused(table, node, result, now);
    } else if (node->intent.wish == WISH_UP && (fault == POWER_QUOTA || fault == POWER_ERROR)) {
        power_node_fail(table, node,
                        &(struct power_failure){power_class_of(fault), result->reason,
                                                order->order.zone, .whole_job = true},
                        now);
    } else {
        node->intent.stop_instead |= verb == VM_SUSPEND && !may_pass(fault);
        power_node_retry(table, node, result->reason, now);
    }
}

/* Its VMs may exist, so no other zone is tried. */
static void given_up(struct power_table *table, const struct power_order *order,
                     const struct power_result *result, struct moment now)
{
    STRV_FOREACH(name, &order->order.names) {
        struct power_node *node = power_order_node(table, order, name);
        if (node->vm.state == VM_ABSENT) {
            VM_SET(node->vm.project, order->order.project);
            VM_SET(node->vm.zone, order->order.zone);
        }
        node->doubt |= order->stage >= ORDER_UNSURE;
        if (node->intent.ordered && node->intent.wish == WISH_UP)
            power_node_fail(table, node,
                            &(struct power_failure){"error", result->reason, order->order.zone,
                                                    .whole_job = true},
                            now);
        else if (node->intent.ordered)
            power_node_retry(table, node, result->reason, now);
    }
}

void power_order_ended(struct power_table *table, struct power_order *order,
                       const struct power_result *result, struct moment now)
{
    /* The wall clock may have stepped back since, and what the order made would seem older. */
    order->made_usec = MIN(order->made_usec, now.wall_usec - (now.usec - order->begun_usec));
    CLEANUP(freep) char *names = hostlist_format(&order->order.names);
    log_about(result->fault == POWER_OK ? LOG_INFO : LOG_WARNING, NULL, NULL,
              "%s %.200s in %s: %s, after %s", vm_verb_names[order->order.verb], names,
              order->order.zone, result->fault == POWER_OK ? "done" : result->reason,
              FORMAT_DURATION(now.wall_usec - order->made_usec));
    if (result->fault == POWER_UNSURE)
        given_up(table, order, result, now);
    else if (order->order.verb == VM_CREATE)
        create_ended(table, order, result, now);
    else
        change_ended(table, order, result, now);
    power_order_remove(table, order);
}
