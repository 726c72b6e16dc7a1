/* OpenPBS, through its own commands and MoM's log. */
#pragma once

#include "api/dialect.h"
#include "api/doctor.h"
#include "api/runner.h"

#define PBS_CONF_LIMIT 65536

struct pbs_settings {
    const char *conf;
    bool short_names;
    int64_t timeout_usec;
};

/* The section, and what pbs.conf says. */
struct pbs {
    struct runner runner; /* first, so that a query leads here */
    struct pbs_settings settings;
    char *bin_dir;
    bool starts_server;
};

extern const struct config_section pbs_section;
extern const struct scheduler pbs_scheduler;
extern const struct doctor_provider pbs_doctor;
/* The logs of its server, scheduler and MoM. */
extern const struct dialect pbs_dialect;

/* loop may be NULL. */
int pbs_open(sd_event *loop, struct config *config, struct pbs **ret, struct error *err);
void pbs_close(struct pbs *pbs);
DEFINE_CLEANUP(struct pbs *, pbs_close)

/* Whether the server, as `qstat -B` shows it, runs on this host. */
bool pbs_is_server_here(const json_t *server);
