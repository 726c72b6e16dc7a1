/* The [power] section, and what the hub asks of a cloud that it makes VMs in.
 *
 * A provider knows one API and keeps no queue: the hub decides what to send, when, and what to try
 * again. Every call on the loop returns at once and ends later in one call of done. */
#pragma once

#include "config/config.h"
#include "io/loop.h"

struct power_config {
    const char *provider; /* NULL: the scheduler runs the site's programs itself */
    struct strv resume, suspend, resume_fail;
    int64_t rest_usec, retry_for_usec, request_lifetime_usec;
    int64_t reconcile_usec, orphan_grace_usec;
    bool drain_resting, delete_orphans;
};

extern const struct config_section power_section;

/* Reads [power], and checks that its keys fit together. */
int power_config_read(struct config *config, struct power_config *ret, struct error *err);

enum vm_verb { VM_CREATE, VM_START, VM_WAKE, VM_RESET, VM_DELETE, VM_STOP, VM_SUSPEND };
extern const char *const vm_verb_names[]; /* ended by NULL */

static inline bool vm_verb_boots(enum vm_verb verb)
{
    return verb < VM_DELETE;
}

#define NODESET_ZONE_LIMIT 32

/* Nodes whose VMs are made alike. */
struct nodeset {
    const char *name, *project;
    struct strv zones;       /* in order of preference */
    enum vm_verb on_suspend; /* VM_DELETE, VM_STOP or VM_SUSPEND */
};

enum vm_state { VM_ABSENT, VM_STARTING, VM_RUNNING, VM_STOPPING, VM_STOPPED, VM_SUSPENDED };

#define VM_TEXT_SIZE 128

struct vm {
    char name[NAME_LIMIT + 1], project[VM_TEXT_SIZE], zone[VM_TEXT_SIZE], id[VM_TEXT_SIZE];
    enum vm_state state;
    bool ours;            /* it has this cluster's label */
    int64_t started_usec; /* wall clock; 0 if not known */
};

static inline bool vm_is_live(const struct vm *vm)
{
    return vm->state == VM_STARTING || vm->state == VM_RUNNING;
}

/* Copies text, which may be NULL, into one of the arrays of a VM or an order. */
#define VM_SET(field, text) snprintf(field, sizeof(field), "%s", (const char *){text} ?: "")

/* One change to VMs of one zone, safe to repeat under its id. Only VM_CREATE has several names. */
struct vm_order {
    char id[37]; /* a UUID */
    enum vm_verb verb;
    const struct nodeset *set; /* NULL for a VM that belongs to none */
    char project[VM_TEXT_SIZE], zone[VM_TEXT_SIZE];
    struct strv names;
    size_t at_least; /* with fewer than this, make none */
};

enum power_fault {
    POWER_OK,
    POWER_THROTTLED, /* refused for now, and nothing was done */
    POWER_UNSURE,    /* no usable answer: it may or may not have been done */
    POWER_STOCKOUT,
    POWER_QUOTA,
    POWER_CONFLICT, /* the name is taken, or the VM is not in the state that was assumed */
    POWER_NOT_FOUND,
    POWER_PARTIAL, /* a listing that lacks some zones */
    POWER_ERROR,
};

struct power_result {
    enum power_fault fault;
    const char *reason;    /* of the fault, in the cloud's words */
    const char *operation; /* send, find: what to follow. follow: not NULL while it still runs */
};

typedef void power_done_fn(const struct power_result *result, void *arg);
typedef void power_vm_fn(const struct vm *vm, void *arg);

struct power_provider {
    const char *name;
    size_t order_limit;    /* VMs in one order */
    size_t creates_limit;  /* orders to create that may run at once */
    size_t creating_limit; /* VMs in all of those */

    /* *cluster is read at each call, and is set before the first. -EINVAL is bad configuration. */
    int (*create)(sd_event *loop, struct config *config, char *const *cluster, void **ret,
                  struct error *err);
    void (*destroy)(void *self); /* cancels what is under way, without calling done */

    const struct nodeset *(*nodeset_of)(void *self, const char *node); /* or NULL */

    /* This cluster's VMs. After a fault, each may have been called for some of them. */
    void (*list)(void *self, power_vm_fn *each, power_done_fn *done, void *arg);
    /* The VM with that project, zone and name, whoever's it is; VM_ABSENT if there is none. */
    void (*get)(void *self, const struct vm *where, power_vm_fn *each, power_done_fn *done,
                void *arg);

    /* The order must last until done is called. */
    void (*send)(void *self, const struct vm_order *order, power_done_fn *done, void *arg);
    /* Whether an order that was sent arrived: POWER_NOT_FOUND if it did not. */
    void (*find)(void *self, const struct vm_order *order, power_done_fn *done, void *arg);
    /* Waits a while for the operation, if it is not NULL. Once a create has ended, calls each for
     * every VM that has one of its names; the fault is then about those that it did not make. */
    void (*follow)(void *self, const struct vm_order *order, const char *operation,
                   power_vm_fn *each, power_done_fn *done, void *arg);
    /* Prints the request that send would make, also after a fault. May end at once. */
    void (*print)(void *self, const struct vm_order *order, FILE *out, power_done_fn *done,
                  void *arg);

    /* Checks a signed identity, and calls each with the VM that it names, its started_usec set
     * to when it was signed. POWER_UNSURE if it cannot be checked just now. May end at once. */
    void (*verify)(void *self, const char *token, const char *audience, power_vm_fn *each,
                   power_done_fn *done, void *arg);
};
