/* The one way by which actions leave the hub. It lets a change pass only in active mode, while this
 * controller is in charge, and on the scheduler's fresh word; it asks for what is missing. It joins
 * like changes into one command, runs a few at a time, and spaces out those that fail. */
#pragma once

#include "hub/hub.h"
#include "hub/policy/decisions.h"

struct actuator *actuator_new(struct hub *hub);
void actuator_free(struct actuator *actuator);

void actuator_run(struct actuator *actuator, struct decisions *decisions);

/* A change that a module carries out through its own provider, such as an order to a cloud. */
struct permit {
    /* When the answer came that calls for it. */
    int64_t evidence_usec;
    /* The scheduler asked for it, so observe mode does not stop it. */
    bool by_scheduler;
    /* It has just done so, as only one in charge does, and the change destroys nothing. That needs
     * no other evidence: only a controller that says it is not in charge stops it. */
    bool requested;
    /* It can cost no job and no VM, so the last word on who is in charge will do. */
    bool harmless;
};

/* NULL if it may go out now; otherwise why not. */
const char *actuator_refusal(struct actuator *actuator, struct permit permit);

/* Tells a gate to stop waiting for an attempt that the model does not keep. */
void actuator_drop(struct gate *gate, const char *job, unsigned attempt);
