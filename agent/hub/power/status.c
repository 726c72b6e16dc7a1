/* What power adds to `muster status`. */
#include <stdarg.h>

#include "base/hostlist.h"
#include "hub/power/events.h"
#include "hub/power/power.h"

#define PROBLEM_AGE_USEC (10 * USEC_PER_MINUTE)

static PRINTF(2, 3) void add_problem(json_t *status, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    power_status_add(status, "problems", json_text(text, sizeof text));
}

static void add_problems(const struct power *power, json_t *status, struct moment now)
{
    const struct zone_rest *rest;
    MAP_FOREACH(rest, &power->table.rests)
        if (rest->until_usec > now.wall_usec)
            add_problem(status, "node set %s avoids %s until %.19sZ, for %zu or more nodes: %s",
                        rest->set->name, rest->set->zones.items[rest->zone],
                        FORMAT_TIME(rest->until_usec), rest->size, rest->reason);
    if (power->table.listing_problem)
        add_problem(status, "cannot list all VMs: %s", power->table.listing_problem);
    if (power->disk_problem)
        add_problem(status, "%s; a restart would lose power requests", power->disk_problem);
    if (power->order_problem && now.usec - power->order_problem_usec < PROBLEM_AGE_USEC)
        add_problem(status, "%s", power->order_problem);
}

static void add_operation(json_t *status, const struct strv *names, const char *what,
                          int64_t age_usec)
{
    CLEANUP(freep) char *nodes = hostlist_format(names);
    if (names->count)
        power_status_add(status, "operations",
                         json_pack("{ss so sf}", "nodes", nodes, "what", json_text(what, 512),
                                   "age", (double)MAX(age_usec, 0) / USEC_PER_SEC));
}

/* Orders that do the same in one zone make one line, with the age of the oldest. */
struct line {
    struct strv names;
    int64_t made_usec;
};

static void add_orders(const struct power *power, json_t *status, struct moment now)
{
    struct map lines = {0};
    struct line *line;
    const struct power_order *order;
    MAP_FOREACH(order, &power->table.orders) {
        CLEANUP(freep)
        char *what = xasprintf("%s in %s", vm_verb_names[order->order.verb], order->order.zone);
        if (!(line = map_get(&lines, what))) {
            map_put(&lines, what, line = NEW(struct line));
            line->made_usec = order->made_usec;
        }
        STRV_FOREACH(name, &order->order.names)
            strv_add(&line->names, name);
    }
    MAP_FOREACH(line, &lines) {
        add_operation(status, &line->names, at_line->key, now.wall_usec - line->made_usec);
        strv_done(&line->names);
    }
    map_done(&lines, free);
}

static void add_queued(const struct power *power, json_t *status, enum wish wish, struct moment now)
{
    CLEANUP(strv_done) struct strv names = {0};
    int64_t oldest = now.wall_usec;
    const struct power_node *node;
    MAP_FOREACH(node, &power->table.nodes) {
        if (node->intent.wish == wish && !node->intent.booted && !node->order) {
            strv_add(&names, node->vm.name);
            oldest = MIN(oldest, node->intent.asked_usec);
        }
    }
    CLEANUP(freep)
    char *what = xasprintf("waiting to power %s%s", wish == WISH_UP ? "up" : "down",
                           power->in_charge ? "" : ", until this controller is in charge");
    add_operation(status, &names, what, now.wall_usec - oldest);
}

void power_status(void *self, json_t *status)
{
    const struct power *power = self;
    struct moment now = power_now();
    power_status_add(status, "operations", NULL);
    power_status_add(status, "strays", NULL);
    add_orders(power, status, now);
    add_queued(power, status, WISH_UP, now);
    add_queued(power, status, WISH_DOWN, now);

    const struct power_node *node;
    MAP_FOREACH(node, &power->table.nodes)
        if (node->stray != STRAY_NO && power->in_charge)
            power_status_add(
                status, "strays",
                json_pack("{ss ss so sf ss}", "name", node->vm.name, "kind",
                          node->stray == STRAY_ORPHAN ? "orphan" : "missing", "zone",
                          json_text(*node->vm.zone ? node->vm.zone : NULL, VM_TEXT_SIZE), "age",
                          (double)MAX(now.wall_usec - node->stray_usec, 0) / USEC_PER_SEC, "note",
                          power_stray_note(&power->table, node)));
    add_problems(power, status, now);
}
