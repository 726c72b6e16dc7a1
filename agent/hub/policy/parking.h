/* Which stopped VMs to keep. Slurm wakes the lowest numbered nodes that are off, so those are the
 * ones kept: as demand rises and falls, the parked VMs stay just above it. */
#pragma once

#include "base/base.h"

#define PARKING_NODE_LIMIT 131072

/* Nodes are known by their place in Slurm's order. Zeroed, none is parked. */
struct parking {
    unsigned count;
    unsigned top; /* no word after this has a bit */
    uint64_t words[PARKING_NODE_LIMIT / 64];
};

/* The node's VM was stopped. */
void parking_add(struct parking *parking, unsigned node);

/* The node is woken. Returns whether it had a parked VM. */
bool parking_take(struct parking *parking, unsigned node);

/* Gives up the VM that is least worth keeping, if there are more than `limit`. */
bool parking_evict(struct parking *parking, unsigned limit, unsigned *ret_node);
