/* Runs checks side by side, each until it passes or its time is up. */
#pragma once

#include "base/json.h"
#include "io/loop.h"
#include "node/checks/check.h"

struct check_result {
    const struct check *check;
    bool passed;
    int64_t duration_usec;
    const char *summary; /* one line */
    const char *output;  /* the end of a command's output, or else the summary */
};

/* The data of a check event. */
json_t *check_result_json(const struct check_result *result);

struct checker;

/* ended is called once for each check, later, and must not free the checker. */
struct checker *checker_new(sd_event *loop, const struct checks *checks,
                            void (*ended)(const struct check_result *result, void *arg), void *arg);
void checker_free(struct checker *checker); /* takes NULL */

/* Tells the resources checks what the scheduler expects, or with NULL that nobody will say.
 * They wait only briefly for this. */
void checker_expect(struct checker *checker, const struct resources *expected);

/* How many checks have not ended. */
size_t checker_pending(const struct checker *checker, bool only_required);
