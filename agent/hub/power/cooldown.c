/* Drains the idle nodes of a node set that has no zone left, so that the scheduler gives waiting
 * jobs to other sets instead of trying this one node by node. Recovery returns them afterwards, as
 * it does every node that Muster took out, also when the hub has restarted meanwhile. */
#include "base/hostlist.h"
#include "hub/policy/recovery.h"
#include "hub/power/power.h"

#define DRAIN_LIMIT 2000 /* keeps a command line short */

/* Of a set that takes not even one node, the rest that ends first; otherwise NULL. */
static const struct zone_rest *whole_rest(const struct power_table *table,
                                          const struct nodeset *set, struct moment now)
{
    return power_next_zone(table, set, 0, 1, now) < 0 ? power_first_rest(table, set, 0) : NULL;
}

bool power_drains_rests(const struct hub *hub, const struct power_config *config)
{
    struct recovery_settings recovery;
    return config->drain_resting && hub->settings.mode == HUB_ACTIVE && hub->scheduler->act &&
           config_read(hub->config, &recovery_section, NULL, &recovery, NULL) >= 0 &&
           recovery.return_to_service;
}

static void on_drained(const char *failure, void *arg)
{
    struct power *power = arg;
    power->drained_usec = clock_monotonic_usec() + (failure ? 10 * USEC_PER_SEC : 0);
}

static void drain(struct power *power, const struct zone_rest *rest, struct moment now)
{
    const struct power_table *table = &power->table;
    int64_t until_usec = now.usec + (rest->until_usec - now.wall_usec);
    power->resting_usec = MAX(power->resting_usec, until_usec);
    CLEANUP(strv_done) struct strv names = {0};
    struct node *node;
    MAP_FOREACH(node, &power->hub->nodes) {
        if (table->provider->nodeset_of(table->provider_self, node->name) != rest->set)
            continue;
        node->resting_usec = until_usec;
        if (node->listed && node->power == NODE_OFF && !node->down && !node->drained &&
            names.count < DRAIN_LIMIT)
            strv_add(&names, node->name);
    }
    if (!names.count || power->hub->nodes_seen_usec < power->drained_usec)
        return;
    CLEANUP(freep) char *hostlist = hostlist_format(&names);
    CLEANUP(freep) char *why = power_rest_reason(rest);
    CLEANUP(freep) char *reason = xasprintf(RECOVERY_REASON_PREFIX "%s", why);
    power->drained_usec = INT64_MAX;
    hub_act(power->hub, &(struct scheduler_action){SCHEDULER_DRAIN, hostlist, .text = reason},
            on_drained, power);
}

void power_drain_resting(struct power *power, struct moment now)
{
    const struct zone_rest *rest;
    MAP_FOREACH(rest, &power->table.rests)
        if (rest == whole_rest(&power->table, rest->set, now))
            drain(power, rest, now);
}
