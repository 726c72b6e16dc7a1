/* What the hub's core knows, for `muster status`. */
#pragma once

#include "hub/hub.h"

void status_describe(struct hub *hub, json_t *status);
