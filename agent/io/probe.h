/* Asks the network whether there is a host at an address, by opening a TCP connection. */
#pragma once

#include "io/loop.h"

struct probe;

/* unreachable: the network answered "no route to host". A host that accepts or refuses is there,
 * and no answer within 10 s says nothing. Called later, from the loop; the probe is then gone. */
typedef void probe_done_fn(bool unreachable, void *arg);

struct probe *probe_start(sd_event *loop, const char *address, probe_done_fn *done, void *arg);
void probe_cancel(struct probe *probe);
