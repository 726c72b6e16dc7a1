/* muster-agent as a daemon. */
#pragma once

#include "node/checks/check.h"
#include "node/settings.h"

/* Runs until SIGTERM or SIGINT. began_usec is the uptime at which the process started. */
int agent_run(const struct node_settings *settings, const struct checks *checks, int64_t began_usec,
              struct error *err);
