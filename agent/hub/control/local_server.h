/* The hub's local socket, for gates and commands. It admits root and the hub's own user. */
#pragma once

#include "hub/hub.h"

int local_server_new(struct hub *hub, struct local_server **ret, struct error *err);
void local_server_free(struct local_server *server);

/* What the plugin last said: "nudge", "hold" or "standby"; NULL if none is connected. */
const char *local_server_plugin_state(const struct local_server *server);
