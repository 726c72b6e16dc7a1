#include "hub/power/table.h"

#include "base/hostlist.h"
#include "base/key.h"

static void order_free(void *pointer)
{
    struct power_order *order = pointer;
    strv_done(&order->order.names);
    free(order->operation);
    free(order);
}

static void rest_free(void *rest)
{
    free(((struct zone_rest *)rest)->reason);
    free(rest);
}

void power_table_done(struct power_table *table)
{
    map_done(&table->nodes, free);
    map_done(&table->orders, order_free);
    map_done(&table->rests, rest_free);
    free(TAKE(table->listing_problem));
}

static struct power_node *add(struct power_table *table, const char *key, const char *name)
{
    struct power_node *node = map_get(&table->nodes, key);
    if (node)
        return node;
    node = NEW(struct power_node);
    VM_SET(node->vm.name, name);
    node->twin = !streq(key, name);
    node->set = table->provider->nodeset_of(table->provider_self, name);
    map_put(&table->nodes, key, node);
    return node;
}

struct power_node *power_node_add(struct power_table *table, const char *name)
{
    return add(table, name, name);
}

static char *twin_key(const struct vm *vm)
{
    return xasprintf("%s %s %s", vm->name, vm->project, vm->zone);
}

struct power_node *power_twin_add(struct power_table *table, const struct vm *vm)
{
    CLEANUP(freep) char *key = twin_key(vm);
    return add(table, key, vm->name);
}

void power_set_intent(struct power_table *table, struct power_node *node, struct intent intent)
{
    node->intent = intent;
    table->changed = true;
}

/* Returns whether the node has a new wish. */
static bool hear(struct power_table *table, struct power_node *node,
                 const struct power_request *request, struct moment now)
{
    /* A time in the future means that the clock was set back. */
    if (request->at_usec == node->request_usec ||
        (request->at_usec < node->request_usec && node->request_usec <= now.wall_usec))
        return false;
    node->request_usec = request->at_usec;
    table->changed = true;
    bool up = request->verb == POWER_RESUME;
    if (up && node->intent.wish == WISH_UP && !request->reboot &&
        power_wish_stands(table, node, now))
        return false; /* a retry: the boot that is under way will serve */
    if (!node->vm.ours && !node->doubt)
        node->vm.state = VM_ABSENT; /* whoever had the name may have given it up */
    node->gone = false;
    power_set_intent(table, node,
                     (struct intent){.wish = up ? WISH_UP : WISH_DOWN,
                                     .verb = request->verb,
                                     .asked_usec = request->at_usec,
                                     .heard_usec = now.usec,
                                     .announced = request->inferred, /* its time is not known */
                                     .reboot = up && request->reboot});
    return true;
}

/* Jobs that share a node become one group. */
static void group_job(struct power_table *table, const struct map *heard, const char *hostlist)
{
    CLEANUP(strv_done) struct strv names = {0};
    hostlist_expand(hostlist, &names, NULL);
    unsigned group = ++table->last_group;
    STRV_FOREACH(name, &names) {
        struct power_node *node = map_get(heard, name), *other;
        if (!node || node->intent.group == group)
            continue;
        unsigned earlier = node->intent.group;
        node->intent.group = group;
        if (earlier)
            MAP_FOREACH(other, heard)
                if (other->intent.group == earlier)
                    other->intent.group = group;
    }
}

void power_table_request(struct power_table *table, const struct power_request *request,
                         struct moment now)
{
    struct map heard = {0};
    STRV_FOREACH(name, &request->nodes) {
        struct power_node *node = power_node_add(table, name);
        if (hear(table, node, request, now))
            map_put(&heard, name, node);
    }
    if (request->verb == POWER_RESUME)
        STRV_FOREACH(job, &request->jobs)
            group_job(table, &heard, job);
    map_done(&heard, NULL);
}

void power_node_shown(struct power_node *node, const struct sighting *sighting)
{
    node->power = sighting->power;
    node->looked_usec = sighting->looked_usec;
    node->booting_usec = node->power == NODE_BOOTING && !sighting->down ? sighting->since_usec : 0;
    bool off = node->power == NODE_OFF || node->power == NODE_STOPPING;
    if (off && vm_is_live(&node->vm) && node->seen_usec <= node->looked_usec)
        node->leftover_usec = node->vm.started_usec;
}

static bool is_on(const struct vm *vm)
{
    return vm->ours && (vm_is_live(vm) || vm->state == VM_STOPPING);
}

void power_node_seen(struct power_table *table, struct power_node *node, const struct vm *vm,
                     int64_t asked_usec)
{
    if (asked_usec < node->seen_usec)
        return;
    if (is_on(&node->vm) != is_on(vm))
        node->gone = !is_on(vm);
    table->changed |= vm->state != node->vm.state || !streq(vm->id, node->vm.id);
    node->listed_live &= vm_is_live(vm);
    node->vm = *vm;
    node->seen_usec = asked_usec;
    node->doubt = false;
}

static bool same_place(const struct vm *a, const struct vm *b)
{
    return streq(a->zone, b->zone) && streq(a->project, b->project);
}

static struct power_node *entry_for(struct power_table *table, const struct vm *vm)
{
    struct power_node *node = power_node_add(table, vm->name);
    CLEANUP(freep) char *key = twin_key(vm);
    const struct power_node *twin = map_get(&table->nodes, key);
    if (node->vm.state != VM_ABSENT && same_place(&node->vm, vm))
        return node;
    bool vacant = node->vm.state == VM_ABSENT && (!node->doubt || same_place(&node->vm, vm));
    return vacant && !(twin && twin->order) ? node : power_twin_add(table, vm);
}

/* Of two VMs with one name, the one that runs is the node's. */
static void settle_twins(struct power_table *table)
{
    struct power_node *twin;
    MAP_FOREACH(twin, &table->nodes) {
        if (!twin->twin || twin->order || twin->asking)
            continue;
        struct power_node *node = power_node_add(table, twin->vm.name);
        if (!node->order && !node->asking && vm_is_live(&twin->vm) && !twin->doubt &&
            (!vm_is_live(&node->vm) || node->doubt)) {
            struct vm former = node->vm;
            power_node_seen(table, node, &twin->vm, MAX(twin->seen_usec, node->seen_usec));
            twin->vm = former;
        }
        /* If it is still there, the next listing enters it under its own zone. */
        CLEANUP(freep) char *key = twin_key(&twin->vm);
        if (twin->vm.state == VM_ABSENT || !twin->vm.ours || !streq(key, at_twin->key) ||
            (node->vm.state != VM_ABSENT && same_place(&twin->vm, &node->vm)))
            free(map_remove(&table->nodes, at_twin->key));
    }
}

static void hear_listed(struct power_table *table, const struct vm *vm, int64_t begun_usec)
{
    const struct power_node *named = map_get(&table->nodes, vm->name);
    if (named && (named->order || named->seen_usec > begun_usec))
        return;
    struct power_node *node = entry_for(table, vm);
    if (node->order)
        return;
    if (node->intent.booted && !node->listed_live && !vm_is_live(vm)) {
        node->doubt = true; /* the listing may lag behind a start */
        return;
    }
    power_node_seen(table, node, vm, begun_usec);
    node->listed_live = vm_is_live(vm);
}

void power_table_listed(struct power_table *table, const struct vm *vms, size_t count,
                        const struct power_result *result, int64_t begun_usec)
{
    replace_string(&table->listing_problem, result->fault == POWER_OK ? NULL : result->reason);
    table->listing_refused = result->fault == POWER_ERROR || result->fault == POWER_NOT_FOUND;
    for (size_t i = 0; i < count; i++)
        hear_listed(table, &vms[i], begun_usec);
    if (result->fault == POWER_OK || result->fault == POWER_PARTIAL)
        table->surveyed_usec = begun_usec;
    if (result->fault == POWER_OK) {
        table->listed_usec = begun_usec;
        /* A list may lack a VM that exists. Only an answer about that VM says that it is gone. */
        struct power_node *node;
        MAP_FOREACH(node, &table->nodes)
            node->doubt |= node->vm.ours && node->vm.state != VM_ABSENT && !node->order &&
                           node->seen_usec < begun_usec;
    }
    settle_twins(table);
}

static void draw_uuid(char id[37])
{
    struct key random;
    key_random(&random);
    random.bytes[6] = (random.bytes[6] & 0x0f) | 0x40;
    random.bytes[8] = (random.bytes[8] & 0x3f) | 0x80;
    char hex[33];
    hex_encode(random.bytes, 16, hex);
    snprintf(id, 37, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
}

struct power_order *power_order_add(struct power_table *table, const struct vm_order *order,
                                    struct moment now)
{
    struct power_order *added = NEW(struct power_order);
    *added =
        (struct power_order){.order = *order, .made_usec = now.wall_usec, .begun_usec = now.usec};
    if (!*added->order.id)
        draw_uuid(added->order.id);
    map_put(&table->orders, added->order.id, added);
    table->changed = true;
    return added;
}

void power_order_take(struct power_order *order, struct power_node *node)
{
    strv_add(&order->order.names, node->vm.name);
    node->order = order;
}

struct power_node *power_order_node(const struct power_table *table,
                                    const struct power_order *order, const char *name)
{
    struct power_node *node = map_get(&table->nodes, name);
    if (node && node->order == order)
        return node;
    CLEANUP(freep) char *key = xasprintf("%s %s %s", name, order->order.project, order->order.zone);
    return map_get(&table->nodes, key);
}

void power_order_remove(struct power_table *table, struct power_order *order)
{
    STRV_FOREACH(name, &order->order.names) {
        struct power_node *node = power_order_node(table, order, name);
        node->order = NULL;
        node->intent.ordered = false;
    }
    order_free(map_remove(&table->orders, order->order.id));
    table->changed = true;
}
