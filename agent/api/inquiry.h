/* For schedulers that answer one call of the hub with a few commands in a row, each chosen by the
 * output of the last. */
#pragma once

#include <sys/queue.h>

#include "api/scheduler.h"
#include "base/json.h"
#include "io/child.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs one scheduler's commands. */
struct inquirer {
    sd_event *loop;
    const char *bin_dir; /* NULL: PATH */
    int64_t timeout_usec;
    struct strv environment;
    LIST_HEAD(, inquiry) open;
};

/* Reads a command's result, failed or not. The inquiry then ends, with the error if there is one,
 * unless the step has run another command. */
typedef int inquiry_step_fn(struct inquiry *inquiry, const struct child_result *result,
                            struct error *err);

struct inquiry {
    struct inquirer *inquirer;
    union {
        scheduler_node_fn *node;
        scheduler_job_fn *job;
        scheduler_facts_fn *facts;
    } each;
    void *arg;
    /* For the steps, and freed with the inquiry. */
    struct strv ids;
    json_t *kept;

    LIST_ENTRY(inquiry) link;
    struct child *child;
    inquiry_step_fn *step;
    scheduler_done_fn *done;
};

/* The caller must then run a command. */
struct inquiry *inquiry_new(struct inquirer *inquirer, scheduler_done_fn *done, void *arg);

/* Runs words[0] with the other words and then `more`, which may be NULL. With no step, the
 * command's exit code decides. */
void inquiry_run(struct inquiry *inquiry, const char *const *words, const struct strv *more,
                 inquiry_step_fn *step);

/* For steps: the command's failure as an error, or 0. */
int inquiry_check(const struct child_result *result, struct error *err);

/* For commands that have no loop: waits, and returns stdout. */
int inquirer_ask(const struct inquirer *inquirer, const char *const *words, char **ret,
                 struct error *err);

/* Cancels what is under way, without calling done. */
void inquirer_done(struct inquirer *inquirer);
