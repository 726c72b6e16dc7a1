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
