/* The table as a file: wishes, orders that may be under way, and where each VM is. */
#include "base/hostlist.h"
#include "hub/power/table.h"

#define STATE_VERSION 1

static const char *const wish_names[] = {"none", "up", "down", NULL};
static const char *const source_names[] = {"scheduler", "rollback", "reconcile", NULL};
static const char *const stray_names[] = {"no", "orphan", "missing", NULL};
static const char *const state_names[] = {"absent",  "starting",  "running", "stopping",
                                          "stopped", "suspended", NULL};

enum field_type { FIELD_BOOL, FIELD_UNSIGNED, FIELD_TIME, FIELD_TEXT, FIELD_CHOICE };

/* A field that is zero is left out. */
static const struct field {
    const char *key;
    enum field_type type;
    size_t offset, size;
    const char *const *choices;
} fields[] = {
#define FIELD(key, type, member, choices)                                                       \
    {                                                                                           \
        key, type, offsetof(struct power_node, member), sizeof((struct power_node *)0)->member, \
            choices                                                                             \
    }
    FIELD("name", FIELD_TEXT, vm.name, NULL),
    FIELD("project", FIELD_TEXT, vm.project, NULL),
    FIELD("zone", FIELD_TEXT, vm.zone, NULL),
    FIELD("id", FIELD_TEXT, vm.id, NULL),
    FIELD("state", FIELD_CHOICE, vm.state, state_names),
    FIELD("ours", FIELD_BOOL, vm.ours, NULL),
    FIELD("twin", FIELD_BOOL, twin, NULL),
    FIELD("doubt", FIELD_BOOL, doubt, NULL),
    FIELD("request_usec", FIELD_TIME, request_usec, NULL),
    FIELD("stray", FIELD_CHOICE, stray, stray_names),
    FIELD("stray_usec", FIELD_TIME, stray_usec, NULL),
    FIELD("wish", FIELD_CHOICE, intent.wish, wish_names),
    FIELD("verb", FIELD_CHOICE, intent.verb, power_verb_names),
    FIELD("source", FIELD_CHOICE, intent.source, source_names),
    FIELD("asked_usec", FIELD_TIME, intent.asked_usec, NULL),
    FIELD("reboot", FIELD_BOOL, intent.reboot, NULL),
    FIELD("announced", FIELD_BOOL, intent.announced, NULL),
    FIELD("agreed", FIELD_BOOL, intent.agreed, NULL),
    FIELD("group", FIELD_UNSIGNED, intent.group, NULL),
    FIELD("next_zone", FIELD_UNSIGNED, intent.zone, NULL),
    FIELD("alone", FIELD_BOOL, intent.alone, NULL),
    FIELD("replace", FIELD_BOOL, intent.replace, NULL),
    FIELD("ordered", FIELD_BOOL, intent.ordered, NULL),
    FIELD("booted", FIELD_BOOL, intent.booted, NULL),
    FIELD("boot_usec", FIELD_TIME, intent.boot_usec, NULL),
    FIELD("claimant", FIELD_TEXT, claimant, NULL),
    FIELD("claimed_usec", FIELD_TIME, claimed_usec, NULL),
};

static json_t *field_save(const struct field *field, const void *at)
{
    switch (field->type) {
    case FIELD_BOOL:
        return *(const bool *)at ? json_true() : NULL;
    case FIELD_UNSIGNED:
        return *(const unsigned *)at ? json_integer(*(const unsigned *)at) : NULL;
    case FIELD_TIME:
        return *(const int64_t *)at ? json_integer(*(const int64_t *)at) : NULL;
    case FIELD_TEXT:
        return *(const char *)at ? json_string(at) : NULL;
    default:
        return *(const int *)at ? json_string(field->choices[*(const int *)at]) : NULL;
    }
}

static void field_load(const struct field *field, const json_t *value, void *at)
{
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)at = json_is_true(value);
        break;
    case FIELD_UNSIGNED:
        *(unsigned *)at = (unsigned)json_integer_value(value);
        break;
    case FIELD_TIME:
        *(int64_t *)at = MAX(json_integer_value(value), 0);
        break;
    case FIELD_TEXT:
        snprintf(at, field->size, "%s", json_is_string(value) ? json_string_value(value) : "");
        break;
    default:
        *(int *)at = MAX(power_name_index(field->choices, json_string_value(value)), 0);
    }
}

static json_t *node_save(const struct power_node *node)
{
    json_t *saved = must(json_object());
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++) {
        json_t *value = field_save(field, (const char *)node + field->offset);
        if (value)
            json_object_set_new_nocheck(saved, field->key, value);
    }
    return saved;
}

static json_t *order_save(const struct power_table *table, const struct power_order *order)
{
    const struct vm_order *sent = &order->order;
    CLEANUP(freep) char *names = hostlist_format(&sent->names);
    return must(json_pack("{ss ss ss ss ss sb sI sI}", "id", sent->id, "verb",
                          vm_verb_names[sent->verb], "project", sent->project, "zone", sent->zone,
                          "names", names, "twin",
                          power_order_node(table, order, sent->names.items[0])->twin, "jobs",
                          (json_int_t)order->jobs, "made_usec", (json_int_t)order->made_usec));
}

json_t *power_table_save(const struct power_table *table, struct moment now)
{
    json_t *nodes = must(json_array()), *orders = must(json_array());
    const struct power_node *node;
    MAP_FOREACH(node, &table->nodes)
        if (node->intent.wish != WISH_NONE || node->vm.state != VM_ABSENT || node->order ||
            node->doubt || now.wall_usec - node->request_usec < table->config.request_lifetime_usec)
            json_array_append_new(nodes, node_save(node));
    const struct power_order *order;
    MAP_FOREACH(order, &table->orders)
        json_array_append_new(orders, order_save(table, order));
    return must(
        json_pack("{si so so}", "version", STATE_VERSION, "nodes", nodes, "orders", orders));
}

static void node_load(struct power_table *table, const json_t *saved, struct moment now)
{
    struct power_node loaded = {0};
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++)
        field_load(field, json_object_get(saved, field->key), (char *)&loaded + field->offset);
    if (!text_is_name(loaded.vm.name))
        return;
    struct power_node *node =
        loaded.twin ? power_twin_add(table, &loaded.vm) : power_node_add(table, loaded.vm.name);
    loaded.set = node->set;
    loaded.intent.heard_usec = now.usec;
    loaded.intent.restored = loaded.intent.booted;
    if (!loaded.set || loaded.intent.zone >= loaded.set->zones.count)
        loaded.intent.zone = 0;               /* the configuration has changed */
    if (loaded.intent.source == BY_RECONCILE) /* so may the setting have */
        loaded.intent = (struct intent){0};
    *node = loaded;
    table->last_group = MAX(table->last_group, node->intent.group);
}

/* Such an order is only looked for and followed, never sent again. */
static void order_load(struct power_table *table, const json_t *saved, struct moment now)
{
    int verb = power_name_index(vm_verb_names, json_get_string(saved, "verb"));
    struct vm_order sent = {.verb = verb};
    VM_SET(sent.id, json_get_string(saved, "id"));
    VM_SET(sent.project, json_get_string(saved, "project"));
    VM_SET(sent.zone, json_get_string(saved, "zone"));
    const char *hostlist = json_get_string(saved, "names");
    CLEANUP(strv_done) struct strv names = {0};
    if (verb < 0 || !*sent.id || map_get(&table->orders, sent.id) || !hostlist ||
        hostlist_expand(hostlist, &names, NULL) < 0)
        return;

    struct power_order *order = power_order_add(table, &sent, now);
    order->stage = ORDER_UNSURE;
    order->restored = true;
    order->jobs = json_get_integer(saved, "jobs", 1);
    order->made_usec = MAX(json_get_integer(saved, "made_usec", 0), 0);
    STRV_FOREACH(name, &names) {
        struct vm vm = {0};
        VM_SET(vm.name, name);
        VM_SET(vm.project, sent.project);
        VM_SET(vm.zone, sent.zone);
        struct power_node *node = json_is_true(json_object_get(saved, "twin"))
                                      ? power_twin_add(table, &vm)
                                      : power_node_add(table, name);
        if (!node->order)
            power_order_take(order, node);
    }
    if (!order->order.names.count)
        power_order_remove(table, order);
}

int power_table_load(struct power_table *table, const json_t *state, struct moment now,
                     struct error *err)
{
    int64_t version = json_get_integer(state, "version", 0);
    if (version != STATE_VERSION)
        return error_set(err, -EPROTO, "it has version %" PRId64 ", and this hub reads %d", version,
                         STATE_VERSION);
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(state, "nodes"), i, item)
        node_load(table, item, now);
    json_array_foreach(json_object_get(state, "orders"), i, item)
        order_load(table, item, now);
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes)
        node->intent.ordered &= node->order && (node->set || node->intent.wish == WISH_DOWN);
    return 0;
}
