/* HTCondor, through its own commands and the starter's log. */
#pragma once

#include "api/dialect.h"
#include "api/doctor.h"
#include "api/runner.h"

#define HTCONDOR_LOG_DEFAULT "/var/log/condor"

struct htcondor_settings {
    const char *bin_dir; /* NULL: PATH */
    const char *conf;    /* NULL: where HTCondor's commands look by themselves */
    bool short_names;
    int64_t timeout_usec;
};

extern const struct config_section htcondor_section;
extern const struct scheduler htcondor_scheduler;
extern const struct doctor_provider htcondor_doctor;
/* Its daemon logs and job event logs, and the output of `condor_q -better-analyze`. */
extern const struct dialect htcondor_dialect;

/* Reads the section, and prepares to run HTCondor's commands; loop may be NULL. */
int htcondor_open(sd_event *loop, struct config *config, struct htcondor_settings *ret_settings,
                  struct runner *ret, struct error *err);
