/* The [gate] section, and how muster-gate gets it out of a file that may be broken. Only libc and
 * inih. */
#pragma once

#include "config/hub.h"
#include "providers/slurm/settings.h"

/* The prologs of the last file that could be read. Its path cannot depend on that file. */
#define GATE_RECORD_PATH "/var/lib/muster/gate-prologs"

struct gate_settings {
    struct strv prolog;
    int64_t max_wait_usec;
};

extern const struct config_section gate_section;

/* Splits one value of `prolog` into a program, whose path must be absolute, and its arguments. */
int gate_prolog_argv(const char *prolog, struct strv *ret, struct error *err);

struct gate_plan {
    struct config *config;
    struct gate_settings gate;
    struct hub_settings hub;
    struct slurm_settings slurm;
    struct strv prologs; /* also those under another heading */
    struct strv faults;  /* what was passed over */
};

/* Takes from the file every line that the gate needs and can read, and the defaults for the rest.
 * Fails only if the site may have a prolog that cannot be known. With path NULL it is the default
 * file, and the record is used. */
int gate_plan_load(const char *path, struct gate_plan *plan, struct error *err);
void gate_plan_done(struct gate_plan *plan);
