/* The hub, as its parts see it.
 *
 * Its core keeps the node table and the waiting jobs, and releases jobs. Everything else is a
 * module, which hears every event and may emit its own. */
#pragma once

#include "api/scheduler.h"
#include "base/map.h"
#include "config/cluster.h"
#include "config/hub.h"
#include "hub/model/node.h"
#include "proto/event.h"

struct hub;

struct hub_module {
    /* Leaves *ret NULL if the configuration does not use it. -EINVAL is bad configuration. */
    int (*create)(struct hub *hub, void **ret, struct error *err);
    void (*destroy)(void *self);

    /* The rest are optional. An agent's event is heard once, however often it is sent. */
    void (*event)(void *self, const struct event *event);
    /* The node table was read afresh, by a look that began at hub->nodes_seen_usec. */
    void (*nodes_seen)(void *self);
    /* A request on the local socket. Returns 1 if it was this module's, 0 if not, or an error. */
    int (*command)(void *self, const char *name, const json_t *request, json_t *reply,
                   struct error *err);
    /* Adds to what `muster status` gets. */
    void (*status)(void *self, json_t *status);
};

/* What a cloud's signed identity must prove before a boot may register without the cluster key. */
struct identity_claim {
    const char *node, *token, *audience;
    const char *instance_id; /* as the agent states it */
};
/* refusal is NULL if the claim holds; retry says that it could not be checked just now. */
typedef void identity_done_fn(const char *refusal, bool retry, void *arg);

struct hub {
    sd_event *loop;
    struct config *config;
    struct cluster_config cluster;
    struct hub_settings settings;
    const struct scheduler *scheduler;
    void *scheduler_self;
    struct store_writer *store;

    char *cluster_name;     /* NULL until the scheduler has said it, unless it is configured */
    bool in_charge;         /* as last seen; hub_check_in_charge() asks afresh */
    bool resumes_by_muster; /* from the same answer */

    struct map nodes;        /* struct node, by name */
    int64_t nodes_seen_usec; /* monotonic start of the last look that worked; 0 before the first */

    /* Set by the module that can check signed identities. Copies the claim; calls done once, at
     * once or later, unless the module is destroyed first. */
    void (*verify_identity)(void *self, const struct identity_claim *claim, identity_done_fn *done,
                            void *arg);
    void *verify_identity_self;

    /* The core's own parts. */
    struct module_instance *modules;
    size_t module_count;
    struct looker *looker;
    struct jobs *jobs;
    struct local_server *local;
    struct agents *agents;
    struct map errands; /* calls to the scheduler that are under way */
};

/* modules ends with NULL. -EINVAL is bad configuration. */
int hub_new(sd_event *loop, struct config *config, const struct scheduler *scheduler,
            const struct hub_module *const *modules, struct hub **ret, struct error *err);
void hub_free(struct hub *hub);
DEFINE_CLEANUP(struct hub *, hub_free)

/* Stores the event and tells the modules. An at_usec of 0 is now. Takes over event->data. */
void hub_emit(struct hub *hub, struct event *event);

/* Asks for a fresh look at the nodes, soon; requests are merged. Modules hear nodes_seen. */
void hub_look_at_nodes(struct hub *hub);

/* The same for the waiting jobs, after something that may have ended a wait. */
void hub_look_at_jobs(struct hub *hub);

/* Carries out the action and records it. done may be NULL. */
void hub_act(struct hub *hub, const struct scheduler_action *action, scheduler_done_fn *done,
             void *arg);

/* Asks the scheduler whether this host's controller is in charge; no answer counts as no.
 * done is called later, unless the hub ends first. */
void hub_check_in_charge(struct hub *hub, void (*done)(bool in_charge, void *arg), void *arg);

/* For the local socket: answers a command. */
int hub_command(struct hub *hub, const json_t *request, json_t *reply, struct error *err);

/* For the looker: tells the modules. */
void hub_nodes_seen(struct hub *hub);
