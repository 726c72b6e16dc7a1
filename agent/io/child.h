/* Commands as sources of the loop: no shell, a deadline, bounded output, a process group each. */
#pragma once

#include "io/loop.h"

#define CHILD_TAIL_SIZE 4096

struct child_spec {
    const char *const *argv; /* argv[0] is looked up in PATH; with function it is only a label */
    const char *const *env;  /* changes to its own, in order: "NAME=value", or "NAME" to unset */
    int64_t timeout_usec;    /* 0 only for a daemon that is meant to stay */
    /* Up to this much of stdout is kept whole, and more is a failure. With 0, stdout goes to
     * stderr, of which only the end is kept. */
    size_t output_limit;
    bool inherit_output; /* keep nothing: it writes where this process does */
    /* The program may lie on a filesystem that hangs: do not wait for its exec. */
    bool may_block;
    /* Runs in a fork in place of a program, for calls that may never return; gives the exit code.
     */
    int (*function)(void *arg);
    void *function_arg;
};

struct child_result {
    const char *failure; /* NULL after exit code 0; else as "sinfo exited with 1: LAST LINE" */
    int exit_code;       /* -1 if it was killed or timed out */
    bool timed_out;
    char *output; /* stdout, never NULL; the callback may change it */
    size_t output_size;
    const char *tail; /* the end of stderr, never NULL */
};

struct child;
typedef void child_done_fn(const struct child_result *result, void *arg);

/* done is called once, later, from the loop, also when the program could not be started; the
 * handle is gone after that. At the deadline it is called at once, even if the kill has to wait. */
struct child *child_start(sd_event *loop, const struct child_spec *spec, child_done_fn *done,
                          void *arg);

/* Kills the process group; done is not called. Takes NULL. */
void child_cancel(struct child *child);

/* Leaves the process running; done is not called. Takes NULL. */
void child_abandon(struct child *child);

pid_t child_pid(const struct child *child); /* 0 if it could not be started */

/* For commands that have no loop: waits, and returns stdout (if ret_output is not NULL). */
int child_run(const struct child_spec *spec, char **ret_output, struct error *err);
