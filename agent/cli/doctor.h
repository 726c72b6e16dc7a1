/* The doctor's command, which muster and muster-agent share. */
#pragma once

#include "api/doctor.h"

/* What only muster can do, since the agent links nothing of the hub. */
struct doctor_controller {
    void (*check_config)(struct doctor *doctor);
    void (*examine)(struct doctor *doctor, const struct doctor_provider *scheduler);
};

/* controller is NULL for muster-agent. Returns the exit code. */
int doctor_main(int argc, char **argv, const struct doctor_controller *controller);

/* Ended by NULL. */
extern const struct doctor_provider *const doctor_schedulers[];

/* The one of that name, or NULL. */
const struct doctor_provider *doctor_provider_find(const struct doctor_provider *const *providers,
                                                   const char *name);

int command_agent_doctor(int argc, char **argv);
