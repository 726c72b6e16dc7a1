/* Trouble with one node, from the report to the node being out of use. */
#pragma once

#include "hub/model/state.h"

#define REASON_LIMIT 400

enum incident_kind {
    INCIDENT_POWER,    /* a VM could not be made */
    INCIDENT_PROGRAM,  /* the site's program failed, perhaps for only some of its nodes */
    INCIDENT_BOOT,     /* the agent gave up */
    INCIDENT_INVALID,  /* the scheduler refused the node's registration */
    INCIDENT_LOST,     /* the agent fell silent during the boot, and its address has no host */
    INCIDENT_VANISHED, /* the cloud says that the VM is gone */
    INCIDENT_NOTICE,   /* the cloud will stop the VM */
};

enum incident_stage {
    INCIDENT_NONE,
    INCIDENT_REPORTED,   /* awaits the scheduler's word on the node */
    INCIDENT_DRAINING,   /* there is time left, in which the node takes no new jobs */
    INCIDENT_WAITING,    /* for the time to move its jobs */
    INCIDENT_SIGNALLING, /* its jobs are being listed, to be signalled */
    INCIDENT_GRACE,
    INCIDENT_LISTING, /* its jobs are being listed, to be retried */
    INCIDENT_EVICTING,
    INCIDENT_DOWN, /* and still to be powered down */
    INCIDENT_OUT,  /* all is done, and the node is not to be returned to use yet */
};

enum incident_input {
    INCIDENT_ON_REPORT,
    INCIDENT_ON_TIME_LEFT,
    INCIDENT_ON_WARNING_DUE,
    INCIDENT_ON_DUE,
    INCIDENT_ON_DRAINED,
    INCIDENT_ON_LISTED,
    INCIDENT_ON_DOWN,
    INCIDENT_ON_DONE,
    INCIDENT_ON_END,
};

struct incident {
    enum incident_stage stage;
    int64_t since_usec;
    enum incident_kind kind;
    char class[16];
    char *reason;
    int64_t heard_usec;
    bool was_booting;

    /* Of a notice. */
    bool preemption;
    bool second_hand; /* another hub, or this one before its restart, may have dealt with it */
    bool overruled;   /* an administrator put the node back into use */
    int64_t given_usec, due_usec, deadline_usec; /* when jobs are to move, and the VM to stop */
    int64_t grace_from_usec;                     /* 0 if no job runs there */
};

bool incident_transition(struct incident *incident, enum incident_input input, int64_t now_usec);
