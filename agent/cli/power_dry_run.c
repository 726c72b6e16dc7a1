/* --dry-run with a cloud provider: the hub's own planning, on a table that lasts for one step. */
#include "cli/power_providers.h"
#include "cli/providers.h"
#include "hub/power/power.h"
#include "io/log.h"

struct rehearsal {
    sd_event *loop;
    char *cluster;
    struct power_table table;
    struct moment now;
    bool answered;
    struct error failure; /* the latest */
    bool failed_nodes;
};

static void rehearsal_done(struct rehearsal *rehearsal)
{
    if (rehearsal->table.provider_self)
        rehearsal->table.provider->destroy(rehearsal->table.provider_self);
    power_table_done(&rehearsal->table);
    free(rehearsal->cluster);
    sd_event_unref(rehearsal->loop);
}

static void await(struct rehearsal *rehearsal)
{
    while (!rehearsal->answered && sd_event_run(rehearsal->loop, UINT64_MAX) >= 0)
        continue;
    rehearsal->answered = false;
}

static void on_facts(const struct scheduler_facts *facts, void *rehearsal)
{
    replace_string(&((struct rehearsal *)rehearsal)->cluster, facts->cluster);
}

static void on_described(const char *failure, void *arg)
{
    struct rehearsal *rehearsal = arg;
    rehearsal->answered = true;
    if (failure)
        error_format(&rehearsal->failure, "%s", failure);
}

static int learn_cluster(struct rehearsal *rehearsal, struct config *config, struct error *err)
{
    struct cluster_config cluster;
    if (config_read(config, &cluster_section, NULL, &cluster, err) < 0)
        return -EINVAL;
    if ((rehearsal->cluster = xstrdup(cluster.name)))
        return 0;
    const struct scheduler *scheduler;
    void *self;
    if (schedulers_find(config, &scheduler, err) < 0 ||
        scheduler->create(rehearsal->loop, config, &self, err) < 0)
        return -EINVAL;
    scheduler->describe(self, on_facts, on_described, rehearsal);
    await(rehearsal);
    scheduler->destroy(self);
    return rehearsal->cluster
               ? 0
               : error_set(err, -EIO, "the cluster's name is not known (%s); set [cluster] name",
                           rehearsal->failure.text);
}

static void on_vm(const struct vm *vm, void *arg)
{
    struct rehearsal *rehearsal = arg;
    power_node_seen(&rehearsal->table, power_node_add(&rehearsal->table, vm->name), vm,
                    rehearsal->now.usec);
}

static void on_done(const struct power_result *result, void *arg)
{
    struct rehearsal *rehearsal = arg;
    rehearsal->answered = true;
    if (result->fault != POWER_OK)
        error_format(&rehearsal->failure, "%s", result->reason);
}

static void on_event(struct event *event, void *rehearsal)
{
    if (streq(json_get_string(event->data, "class"), "error"))
        ((struct rehearsal *)rehearsal)->failed_nodes = true; /* the log has said why */
    json_decref(event->data);
}

int power_dry_run(struct config *config, const struct power_provider *provider,
                  const struct power_request *request, struct error *err)
{
    CLEANUP(rehearsal_done) struct rehearsal rehearsal = {.now = power_now()};
    struct power_table *table = &rehearsal.table;
    *table = (struct power_table){.provider = provider, .emit = on_event, .arg = &rehearsal};
    int r;
    if ((r = loop_new(&rehearsal.loop, err)) < 0 ||
        (r = power_config_read(config, &table->config, err)) < 0 ||
        (r = provider->create(rehearsal.loop, config, &rehearsal.cluster, &table->provider_self,
                              err)) < 0 ||
        (r = learn_cluster(&rehearsal, config, err)) < 0)
        return r;

    power_table_request(table, request, rehearsal.now);
    provider->list(table->provider_self, on_vm, on_done, &rehearsal);
    await(&rehearsal);
    table->listed_usec = table->surveyed_usec = rehearsal.now.usec;
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes) {
        node->power = request->verb == POWER_RESUME ? NODE_BOOTING : NODE_STOPPING;
        node->looked_usec = rehearsal.now.usec;
    }
    power_plan(table, SIZE_MAX, rehearsal.now);

    const struct power_order *order;
    MAP_FOREACH(order, &table->orders) {
        provider->print(table->provider_self, &order->order, stdout, on_done, &rehearsal);
        await(&rehearsal);
    }
    if (*rehearsal.failure.text)
        return error_set(err, -EIO,
                         "the cloud could not be read, so this leaves out what its VMs and "
                         "templates would change: %s",
                         rehearsal.failure.text);
    if (rehearsal.failed_nodes)
        return error_set(err, -ENOENT, "some nodes would fail");
    if (!table->orders.count)
        log_info("no request would be sent now");
    return 0;
}
