/* Runs one of the site's power programs as the scheduler would have: in the foreground, with this
 * process's environment, input and process group, and with its output passed on. */
#pragma once

#include "api/doctor.h"

struct exec_result {
    int wait_status; /* as from waitpid */
    bool started;
    struct error failure; /* "" after exit code 0; else what went wrong, with its last line */
};

/* Returns when the program has ended, even if something that it started still holds its output.
 * alongside runs in a thread meanwhile, and is waited for. */
void exec_run(const char *const *argv, void *(*alongside)(void *arg), void *arg,
              struct exec_result *ret);

/* The exit code that tells the caller how the program ended. If a signal ended it, the same signal
 * ends this process. */
int exec_pass_on(const struct exec_result *result);

/* Examines those programs. */
extern const struct doctor_provider exec_doctor;
