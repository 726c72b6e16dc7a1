/* The [recovery] section, and which troubles the hub may act on: functions of state alone. */
#pragma once

#include "hub/model/node.h"
#include "proto/event.h"

/* Begins every reason that Muster gives the scheduler, and so marks the nodes that are its to
 * change. */
#define RECOVERY_REASON_PREFIX "muster: "

struct recovery_settings {
    bool set_down, power_down, return_to_service, requeue_now;
    unsigned max_quick_retries;
    bool preemption;
    const char *signal; /* NULL: none */
    int64_t grace_usec;
};

extern const struct config_section recovery_section;

enum trouble_kind {
    TROUBLE_POWER,   /* a VM could not be made */
    TROUBLE_PROGRAM, /* the site's program failed, perhaps for only some of its nodes */
    TROUBLE_BOOT,    /* the agent gave up */
    TROUBLE_VANISHED,
    TROUBLE_NOTICE,  /* the cloud will stop the VM */
    TROUBLE_TIMEOUT, /* the scheduler has already set the node down */
};

struct trouble {
    enum trouble_kind kind;
    const char *class; /* points into the event, or is static */
    char reason[400];
    int64_t in_usec; /* how long the cloud said the VM has left */
};

/* Whether the event is trouble for its node. */
bool trouble_from_event(const struct event *event, struct trouble *ret);

/* Whether, as the scheduler shows the node now, the trouble is still that of its present power-up.
 */
bool trouble_concerns(enum trouble_kind kind, int64_t heard_usec, const struct node *node);

/* False for a node that someone else has drained or set down. */
bool recovery_may_change(const struct node *node);

/* A node that Muster set down, and that is not yet back in use. */
bool recovery_owns(const struct node *node);

/* How long jobs may go on after a notice, before they get the signal and their grace time. */
int64_t recovery_notice_delay_usec(const struct recovery_settings *settings, int64_t in_usec);
