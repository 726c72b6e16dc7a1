/* What the hub knows of VMs, and what it means to do about them.
 *
 * A request only sets a node's wish. Each step compares the wish with the VM as last seen, and so
 * arrives at the next order. A later request replaces an earlier one, and after a crash or a lost
 * reply the same comparison picks the work up again. Nothing here does I/O or reads a clock. */
#pragma once

#include "api/power.h"
#include "api/scheduler.h"
#include "base/map.h"
#include "hub/model/state.h"
#include "hub/power/request.h"
#include "proto/event.h"

enum wish { WISH_NONE, WISH_UP, WISH_DOWN };

/* Who wants a VM to go. */
enum wish_source { BY_SCHEDULER, BY_ROLLBACK, BY_RECONCILE };

/* All of it is cleared when the wish ends or is replaced. */
struct intent {
    enum wish wish;
    enum power_verb verb;
    enum wish_source source;
    int64_t asked_usec; /* wall clock */
    int64_t heard_usec; /* what was seen before this does not count */
    bool reboot;
    bool announced; /* its event is out */
    bool agreed;    /* the scheduler has shown the node booting */

    unsigned group;    /* nodes of one job share it; 0 for a node by itself */
    unsigned zone;     /* the first that is still to be tried */
    bool alone;        /* the group is to have an order of its own */
    bool replace;      /* the VM that there is must go first */
    bool stop_instead; /* it could not be suspended */
    bool ordered;      /* the node's order was made for this wish */
    bool booted;       /* the VM is booting for this wish */
    bool restored;     /* from a file that a full disk may have left out of date */
    int64_t boot_usec; /* wall clock: that boot began no earlier */

    unsigned failures;
    int64_t failing_usec, not_before_usec;
};

enum stray { STRAY_NO, STRAY_ORPHAN, STRAY_MISSING };

/* A node as the scheduler showed it. */
struct sighting {
    enum node_power power;
    bool down;
    int64_t since_usec;  /* when power was first seen as it is now */
    int64_t looked_usec; /* when the look began */
};

struct power_node {
    struct vm vm; /* vm.name is always the node's name */
    const struct nodeset *set;
    bool twin; /* a second VM with the name of another entry */

    enum node_power power; /* as the scheduler showed it, in a look that began at looked_usec */
    int64_t looked_usec;
    int64_t booting_usec; /* since when it is shown booting, and not down; or 0 */
    int64_t failed_usec;  /* when the hub last gave a power-up of it up */
    int64_t
        leftover_usec; /* the started_usec of a VM that was seen running while the node was off */

    int64_t request_usec; /* wall clock of the latest request, to know an older one or a repeat */
    struct intent intent;
    struct power_order *order;

    int64_t seen_usec; /* when the latest news of the VM was asked for */
    bool listed_live;  /* a listing has shown it running, so listings no longer lag behind it */
    bool doubt;        /* it must be asked for by name before anything else is done */
    bool asking;
    int64_t ask_usec; /* not before this */
    bool gone;        /* it went away under a node that the scheduler counts on */

    char claimant[96];    /* the audience of the signed identity that was last accepted */
    int64_t claimed_usec; /* the boot_usec that it was accepted for */

    enum stray stray;
    int64_t stray_usec; /* wall clock */
};

enum order_stage {
    ORDER_UNSAVED, /* it goes out only once a hub that restarts would know of it */
    ORDER_READY,
    ORDER_UNSURE, /* it may have arrived */
    ORDER_RUNNING,
};

struct power_order {
    struct vm_order order;
    enum order_stage stage;
    size_t jobs;
    int64_t made_usec; /* wall clock */
    bool awaited;      /* it is about one VM, and a resume waits for it */
    bool restored;

    /* For whoever carries it out. */
    void *owner;
    bool busy, saving;
    char *operation;
    unsigned failures;
    int64_t begun_usec, failing_usec, not_before_usec;
};

/* A zone that a node set leaves alone for a while. Smaller jobs than the one that failed may try.
 */
struct zone_rest {
    int64_t until_usec; /* wall clock */
    size_t size;
    enum power_fault fault;
    char *reason;
    const struct nodeset *set;
    unsigned zone;
};

struct power_table {
    const struct power_provider *provider;
    void *provider_self;
    struct power_config config;
    bool observe;
    bool sole_resumer; /* every power-up that the scheduler shows was meant for this table */
    void (*emit)(struct event *event, void *arg); /* takes over event->data */
    void *arg;

    struct map nodes;  /* struct power_node, by name; a twin by name, project and zone */
    struct map orders; /* struct power_order, by id */
    struct map rests;  /* struct zone_rest */
    unsigned last_group;
    int64_t last_create_usec;

    int64_t listed_usec;   /* the start of the latest whole listing, or 0 */
    int64_t surveyed_usec; /* the same, of one that may lack some zones */
    char *listing_problem; /* of the latest listing, or NULL */
    bool listing_refused;  /* waiting will not cure that */

    bool changed; /* since it was last saved */
};

/* power_table.c */

void power_table_done(struct power_table *table);
struct power_node *power_node_add(struct power_table *table, const char *name);
struct power_node *power_twin_add(struct power_table *table, const struct vm *vm);

/* Sets the wishes. A request that was heard before, or is older than one that was, does nothing. */
void power_table_request(struct power_table *table, const struct power_request *request,
                         struct moment now);
void power_set_intent(struct power_table *table, struct power_node *node, struct intent intent);

void power_node_shown(struct power_node *node, const struct sighting *sighting);
/* News of the node's VM, asked for at asked_usec. */
void power_node_seen(struct power_table *table, struct power_node *node, const struct vm *vm,
                     int64_t asked_usec);
/* A listing that began at begun_usec ended so. */
void power_table_listed(struct power_table *table, const struct vm *vms, size_t count,
                        const struct power_result *result, int64_t begun_usec);

struct power_order *power_order_add(struct power_table *table, const struct vm_order *order,
                                    struct moment now);
void power_order_take(struct power_order *order, struct power_node *node);
/* The entry behind one of the names in an order. */
struct power_node *power_order_node(const struct power_table *table,
                                    const struct power_order *order, const char *name);
void power_order_remove(struct power_table *table, struct power_order *order);

/* power_plan.c */

/* Whether the wish is still what the scheduler wants, and young enough to be carried out. */
bool power_wish_stands(const struct power_table *table, const struct power_node *node,
                       struct moment now);

/* All that a hub does whose controller is not in charge: it drops the wishes that are too old. */
void power_expire(struct power_table *table, struct moment now);

struct power_needs {
    bool listing;         /* some node waits for a change in its VM */
    int64_t listing_usec; /* a listing must begin after this */
    int64_t again_usec;   /* the next step is due then; 0 if only news can bring one */
};

/* Ends the wishes that are fulfilled, stale or hopeless, and adds the orders that are due, of which
 * at most room are to power VMs down. */
struct power_needs power_plan(struct power_table *table, size_t room, struct moment now);

/* power_outcome.c */

/* The first zone from `from` on in which a job of this size may be tried; -1 if there is none. */
int power_next_zone(const struct power_table *table, const struct nodeset *set, unsigned from,
                    size_t size, struct moment now);
/* When there is none: of the rests of those zones, the one that ends first. */
const struct zone_rest *power_first_rest(const struct power_table *table, const struct nodeset *set,
                                         unsigned from);
char *power_rest_reason(const struct zone_rest *rest);

/* Acts on how the order ended, and removes it. POWER_UNSURE: it was given up on. */
void power_order_ended(struct power_table *table, struct power_order *order,
                       const struct power_result *result, struct moment now);

struct power_failure {
    const char *class, *reason, *zone;
    int64_t until_usec;
    bool whole_job; /* the other nodes of its job fail with it, and lose their VMs */
};
void power_node_fail(struct power_table *table, struct power_node *node,
                     const struct power_failure *failure, struct moment now);
const char *power_class_of(enum power_fault fault);

/* Counts a failure that may pass. Gives a resume up once that has gone on for too long. */
void power_node_retry(struct power_table *table, struct power_node *node, const char *reason,
                      struct moment now);

/* reconcile.c */

/* Compares VMs with what the scheduler shows, for nodes that have no wish. */
void power_reconcile(struct power_table *table, struct moment now);
const char *power_stray_note(const struct power_table *table, const struct power_node *node);

/* The scheduler waits for the node to boot, and nothing here is bringing that about. */
bool power_lacks_request(const struct power_table *table, const struct power_node *node,
                         struct moment now);
/* Fills in the resume that should have come for the nodes that have lacked one for a while. */
void power_find_lost_resume(const struct power_table *table, struct moment now,
                            struct power_request *ret);

/* identity.c */

/* Why no boot of this node may register by signed identity now; NULL if one may. A token that is
 * valid proves only which VM it came from, and any job there can fetch one. So it counts only for a
 * boot that the hub began, until the scheduler could have started a job. *retry: ask again soon. */
const char *power_identity_unexpected(const struct power_node *node, enum node_power power,
                                      int64_t released_usec, bool *retry);

/* Why a token that names this VM is not from the expected boot; NULL if it is. */
const char *power_identity_mismatch(const struct vm *expected, int64_t boot_usec,
                                    const struct vm *signed_vm, const char *stated_id);

/* power_state.c */

json_t *power_table_save(const struct power_table *table, struct moment now);
int power_table_load(struct power_table *table, const json_t *state, struct moment now,
                     struct error *err);
