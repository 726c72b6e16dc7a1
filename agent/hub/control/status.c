#include "hub/control/status.h"

#include "base/hostlist.h"
#include "hub/agents/agents.h"
#include "hub/control/local_server.h"
#include "hub/scheduler/jobs.h"
#include "hub/scheduler/poller.h"
#include "store/writer.h"

static json_t *seconds(int64_t usec)
{
    return json_real((double)(usec - usec % USEC_PER_MSEC) / USEC_PER_SEC);
}

static json_t *age(int64_t then_usec)
{
    return then_usec ? seconds(clock_monotonic_usec() - then_usec) : json_null();
}

static const char *node_waits_for(const struct node *node)
{
    static const char *const by_stage[] = {
        [BOOT_REGISTERED] = "its agent's first events",
        [BOOT_CHECKING] = "its checks to pass",
        [BOOT_STARTING] = "its daemon to start",
        [BOOT_READY] = "the scheduler to show it up",
        [BOOT_FAILED] = "nothing: its boot failed",
    };
    const struct boot *boot = node_live_boot(node);
    if (node->power == NODE_BOOTING || (boot && !boot->seen_up))
        return boot ? by_stage[boot->stage] : "its VM to boot and its agent to register";
    return NULL;
}

static json_t *describe_node(const struct node *node)
{
    static const char *const powers[] = {[NODE_OFF] = "off",
                                         [NODE_BOOTING] = "booting",
                                         [NODE_UP] = "up",
                                         [NODE_STOPPING] = "stopping"};
    const struct boot *boot = node_live_boot(node);
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name", node->name, "state",
                     node->down ? "down" : powers[node->power], "scheduler_state",
                     json_text(node->listed ? node->state : NULL, 128), "age",
                     age(node->changed_usec), "waits_for", json_text(node_waits_for(node), 128),
                     "reason", json_text(node->failure ? node->failure : node->reason, 512), "boot",
                     json_text(boot ? boot->id : NULL, WIRE_BOOT_ID_LENGTH), "address",
                     json_text(boot ? boot->address : NULL, 64), "heard",
                     age(boot && boot->has_key ? boot->heard_usec : 0));
}

static json_t *describe_job(const struct hub *hub, const struct waiting_job *job)
{
    CLEANUP(strv_done) struct strv missing = {0};
    for (size_t i = 0; i < job->node_count; i++)
        if (job->nodes[i]->power != NODE_UP || job->nodes[i]->down)
            strv_add(&missing, job->nodes[i]->name);
    CLEANUP(freep)
    char *waits_for = missing.count ? hostlist_format(&missing) : xstrdup("the scheduler");
    return json_pack("{s:s, s:o, s:i, s:s, s:s, s:o, s:s}", "job", job->id, "label",
                     json_text(job->label, 64), "attempt", (int)job->attempt, "nodes",
                     job->hostlist, "gate", jobs_gate_kind(hub->jobs, job), "age",
                     seconds(clock_wall_usec() - job->allocated_wall_usec), "waits_for", waits_for);
}

static json_t *list_problems(const struct hub *hub)
{
    const char *const problems[] = {store_problem(hub->store), hub->looker->nodes.failure,
                                    hub->looker->jobs.failure};
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_LEN(problems); i++)
        if (problems[i])
            json_array_append_new(list, json_text(problems[i], 1024));
    return list;
}

void status_describe(struct hub *hub, json_t *status)
{
    json_t *nodes = json_array(), *jobs = json_array();
    const struct node *node;
    MAP_FOREACH(node, &hub->nodes)
        json_array_append_new(nodes, describe_node(node));
    const struct waiting_job *job;
    MAP_FOREACH(job, &hub->jobs->waiting)
        if (!job->releases)
            json_array_append_new(jobs, describe_job(hub, job));
    JSON_AUTO json_t *own = json_pack(
        "{s:s, s:o, s:s, s:s, s:b, s:o, s:o, s:I, s:o, s:o, s:[], s:[], s:o}", "hub_version",
        MUSTER_VERSION, "cluster", json_text(hub->cluster_name, NAME_LIMIT), "scheduler",
        hub->scheduler->name, "mode", hub->settings.mode == HUB_OBSERVE ? "observe" : "active",
        "in_charge", hub->in_charge, "gate", json_text(local_server_plugin_state(hub->local), 16),
        "nodes_age", age(hub->nodes_seen_usec), "refusals", (json_int_t)hub->agents->refusals,
        "nodes", nodes, "jobs", jobs, "strays", "operations", "problems", list_problems(hub));
    json_object_update(status, own);
    /* An idle hub does not look. `muster status` asks again once this look is done. */
    if (clock_monotonic_usec() - hub->nodes_seen_usec > USEC_PER_SEC)
        hub_look_at_nodes(hub);
}
