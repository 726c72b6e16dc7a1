/* Puts the hub's parts together, and passes events and commands between them. */
#include "hub/hub.h"

#include "base/file.h"
#include "hub/agents/agents.h"
#include "hub/control/local_server.h"
#include "hub/control/status.h"
#include "hub/scheduler/jobs.h"
#include "hub/scheduler/poller.h"
#include "io/log.h"
#include "proto/gate.h"
#include "store/writer.h"

struct module_instance {
    const struct hub_module *module;
    void *self;
};

void hub_emit(struct hub *hub, struct event *event)
{
    if (!event->at_usec)
        event->at_usec = clock_wall_usec();
    store_append(hub->store, event);
    bool resume = event->kind == EVENT_RESUME;
    struct node *resumed = resume && event->node ? node_find(hub, event->node) : NULL;
    if (resumed)
        replace_string(&resumed->failure, NULL);
    /* A power-up may be for a job that no gate announces. */
    if (resume || event->kind == EVENT_BOOT)
        looker_discover_jobs(hub->looker);
    for (const struct module_instance *at = hub->modules; at < hub->modules + hub->module_count;
         at++) {
        if (at->module->event)
            at->module->event(at->self, event);
    }
    json_decref(TAKE(event->data));
}

void hub_nodes_seen(struct hub *hub)
{
    jobs_decide(hub->jobs);
    agents_nodes_seen(hub->agents);
    for (const struct module_instance *at = hub->modules; at < hub->modules + hub->module_count;
         at++) {
        if (at->module->nodes_seen)
            at->module->nodes_seen(at->self);
    }
}

int hub_command(struct hub *hub, const json_t *request, json_t *reply, struct error *err)
{
    const char *name = json_get_string(request, "command");
    if (json_get_integer(request, "version", 0) != GATE_VERSION || !name)
        return error_set(err, -EPROTO,
                         "the hub speaks version %d and wants a command; use the muster program "
                         "that came with it",
                         GATE_VERSION);
    bool status = streq(name, "status");
    if (status)
        status_describe(hub, reply);
    for (const struct module_instance *at = hub->modules; at < hub->modules + hub->module_count;
         at++) {
        if (status && at->module->status)
            at->module->status(at->self, reply);
        int r = !status && at->module->command
                    ? at->module->command(at->self, name, request, reply, err)
                    : 0;
        if (r)
            return MIN(r, 0);
    }
    return status ? 0
                  : error_set(err, -ENOSYS,
                              "the hub has no command '%.40s'; restart it after a change of "
                              "version or of muster.conf",
                              name);
}

static int create_modules(struct hub *hub, const struct hub_module *const *modules,
                          struct error *err)
{
    size_t count = 0;
    while (modules[count])
        count++;
    hub->modules = xcalloc(count, sizeof *hub->modules);
    for (size_t i = 0; i < count; i++) {
        void *self = NULL;
        int r = modules[i]->create(hub, &self, err);
        if (r < 0)
            return r;
        if (self)
            hub->modules[hub->module_count++] = (struct module_instance){modules[i], self};
    }
    return 0;
}

static int read_settings(struct hub *hub, struct error *err)
{
    if (config_read(hub->config, &cluster_section, NULL, &hub->cluster, err) < 0 ||
        hub_settings_read(hub->config, &hub->settings, err) < 0)
        return -EINVAL;
    hub->cluster_name = xstrdup(hub->cluster.name);
    return hub->scheduler->create(hub->loop, hub->config, &hub->scheduler_self, err);
}

int hub_new(sd_event *loop, struct config *config, const struct scheduler *scheduler,
            const struct hub_module *const *modules, struct hub **ret, struct error *err)
{
    CLEANUP(hub_freep) struct hub *hub = NEW(struct hub);
    *hub = (struct hub){.loop = loop, .config = config, .scheduler = scheduler};
    int r = read_settings(hub, err);
    if (r < 0)
        return r;
    hub->looker = looker_new(hub);
    hub->jobs = jobs_new(hub);
    /* The socket comes first: its lock keeps a second hub away from the store. */
    if ((r = local_server_new(hub, &hub->local, err)) < 0)
        return r;
    if (file_make_directory(hub->settings.state_dir, 0755, err) < 0)
        log_warning("%s; jobs are still released", err->text);
    if ((r = store_writer_new(loop, config, hub->settings.state_dir, &hub->store, err)) < 0 ||
        (r = agents_new(hub, &hub->agents, err)) < 0 || (r = create_modules(hub, modules, err)) < 0)
        return r;
    if (hub->cluster.auth == CLUSTER_AUTH_IDENTITY && !hub->verify_identity)
        return config_error(config, "cluster", NULL, "auth", err,
                            "auth = identity needs a [power] provider that knows the cluster's "
                            "VMs; set one, or use auth = key");
    *ret = TAKE(hub);
    return 0;
}

void hub_free(struct hub *hub)
{
    if (!hub)
        return;
    while (hub->module_count--)
        hub->modules[hub->module_count].module->destroy(hub->modules[hub->module_count].self);
    if (hub->scheduler_self)
        hub->scheduler->destroy(hub->scheduler_self);
    agents_free(hub->agents);
    if (hub->store)
        store_writer_free(hub->store);
    local_server_free(hub->local);
    jobs_free(hub->jobs);
    looker_free(hub->looker);
    map_done(&hub->errands, free);
    map_done(&hub->nodes, node_free);
    free(hub->modules);
    free(hub->cluster_name);
    free(hub);
}
