#include "report/start.h"

const char *const outcome_names[OUTCOME_COUNT] = {"unknown", "started", "failed", "cancelled"};

const char *const released_by_names[RELEASED_COUNT] = {NULL, "push", "poll", "timeout", "pass"};

const char *const trait_names[TRAIT_COUNT] = {
    "cluster", "partition", "nodeset", "machine_type", "zone", "image", "unit", "check",
};
