/* What gates and commands say on the local socket, apart from how it is carried. */
#pragma once

#include "hub/control/gate_line.h"
#include "hub/hub.h"

/* Any line after the gate's first. */
void hub_gate_line(struct hub *hub, struct gate *gate, bool is_plugin, struct gate_line *line);
void hub_gate_closed(struct hub *hub, struct gate *gate);

int hub_command(struct hub *hub, const json_t *request, json_t *reply, struct error *err);
