/* What muster-agent's commands share. */
#pragma once

#include "node/checks/check.h"
#include "node/settings.h"

/* All of the configuration that a node needs. */
struct node_setup {
    struct config *config;
    struct node_settings settings;
    struct checks checks;
};

/* path is as for cli_load_config(). Call node_setup_done() after a failure too. */
int node_setup_load(const char *path, struct node_setup *ret, struct error *err);
void node_setup_done(struct node_setup *setup);

int command_agent_check(int argc, char **argv);
