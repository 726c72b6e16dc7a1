/* The node table: what the scheduler last showed of each node, and the boot that speaks for it. */
#pragma once

#include "api/scheduler.h"
#include "base/key.h"
#include "proto/wire.h"

struct hub;

/* How far an agent has come, for people. */
enum boot_stage { BOOT_REGISTERED, BOOT_CHECKING, BOOT_STARTING, BOOT_READY, BOOT_FAILED };

/* Times are monotonic. */
struct boot {
    char id[WIRE_BOOT_ID_LENGTH + 1];
    char *instance_id, *address; /* or NULL */
    char *identity;              /* as JSON text, which takes least room */
    bool has_public_key;         /* it registered by signed identity */
    struct key public_key;
    bool has_key; /* not after a restart of the hub, until the agent registers again */
    struct key key;
    enum boot_stage stage;
    bool seen_up;
    bool address_given; /* to the scheduler */
    bool outlived;  /* its node has gone off since, so another boot may take its place at once */
    bool shut_down; /* its agent said so */
    int64_t admitted_usec;
    int64_t last_seq;
    int64_t last_uptime_usec; /* of its latest request; one that is not later is a replay */
    int64_t kernel_usec;      /* when its uptime was zero */
    int64_t heard_usec;
};

/* Nodes are never freed while the hub runs. Times are monotonic, and 0 for never. */
struct node {
    char *name;
    bool listed; /* in the scheduler's last listing; if not, power is NODE_OFF */
    enum node_power power;
    bool down, drained, rebooting, silent;
    char *state, *reason;
    unsigned cpus, gpus;
    uint64_t memory_mb;
    int64_t changed_usec;      /* when power was first seen as it is now */
    int64_t off_usec;          /* when it was last seen to go off */
    int64_t came_up_wall_usec; /* if the hub saw that happen */
    int64_t listed_usec;
    int64_t pushed_usec;   /* its latest "ready" that has not yet been seen confirmed */
    bool up_by_push;       /* how its present NODE_UP came to light */
    int64_t released_usec; /* when a job last went ahead on it */
    int64_t settled_usec;  /* no job is released onto it before this */
    int64_t requeued_usec; /* when a job that waited for it was last seen requeued */
    int64_t resting_usec;  /* its node set rests until then: it is not returned to use before */
    char *failure;         /* the first reason why this power-up failed, or NULL */
    struct boot *boot;     /* or NULL */
};

struct node *node_find(const struct hub *hub, const char *name);
struct node *node_find_or_add(struct hub *hub, const char *name);
void node_free(void *arg);

/* A look that began at looked_usec showed this; then, that it showed nothing else. */
void nodes_update(struct hub *hub, const struct scheduler_node *seen, int64_t looked_usec);
void nodes_update_unlisted(struct hub *hub, int64_t looked_usec);

/* The boot that speaks for the node now, or NULL. */
struct boot *node_live_boot(const struct node *node);

/* Keeps the first reason of a power-up, and records it. */
void node_failed(struct hub *hub, struct node *node, const char *class, const char *reason);

/* The node's boot, if any, no longer speaks for it. */
void node_end_boot(struct hub *hub, struct node *node, const char *why);
