/* Drains the idle nodes of a node set that has no zone left, so that the scheduler gives waiting
 * jobs to other sets instead of trying this one node by node. Recovery returns them afterwards, as
 * it does every node that Muster took out, also when the hub has restarted meanwhile. */
#include "base/hostlist.h"
#include "hub/power/power.h"

/* Of a set that takes not even one node, the rest that ends first; otherwise NULL. */
static const struct zone_rest *whole_rest(const struct power_table *table,
                                          const struct nodeset *set, struct moment now)
{
    return power_next_zone(table, set, 0, 1, now) < 0 ? power_first_rest(table, set, 0) : NULL;
}

bool power_drains_rests(UNUSED const struct hub *hub, const struct power_config *config)
{
    return config->drain_resting;
}

static void drain(struct power *power, const struct zone_rest *rest, struct moment now)
{
    int64_t until_usec = now.usec + (rest->until_usec - now.wall_usec);
    power->resting_usec = MAX(power->resting_usec, until_usec);
    CLEANUP(freep) char *why = power_rest_reason(rest);
    struct node *node;
    MAP_FOREACH(node, &power->hub->model.nodes)
        if (streq(node->set->name, rest->set->name))
            health_cool_down(node, until_usec, why, now.usec);
    hub_wake(power->hub, 0);
}

void power_drain_resting(struct power *power, struct moment now)
{
    const struct zone_rest *rest;
    MAP_FOREACH(rest, &power->table.rests)
        if (rest == whole_rest(&power->table, rest->set, now))
            drain(power, rest, now);
}
