#include "hub/policy/decisions.h"

void decide(struct decisions *decisions, struct action action)
{
    if (decisions->count == decisions->capacity) {
        decisions->capacity = 2 * decisions->capacity + 16;
        decisions->actions = xreallocarray(decisions->actions, decisions->capacity, sizeof action);
    }
    decisions->actions[decisions->count++] = action;
}

bool decide_at(struct decisions *decisions, int64_t usec)
{
    if (usec <= decisions->now.usec)
        return true;
    if (!decisions->wake_usec || usec < decisions->wake_usec)
        decisions->wake_usec = usec;
    return false;
}

void decide_poll(struct decisions *decisions, int64_t *wanted_usec, int64_t usec)
{
    if (decide_at(decisions, usec))
        want_since(wanted_usec, usec);
}
