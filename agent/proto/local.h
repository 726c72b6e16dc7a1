/* A command's side of the hub's local socket: one JSON request, one JSON reply. */
#pragma once

#include "base/json.h"

#define LOCAL_REQUEST_LIMIT (4 << 20)
#define LOCAL_REPLY_LIMIT (256 << 20)

/* request has "command"; "version" is added. A reply with "error" is -EREMOTEIO and that text.
 * ret may be NULL. Blocks for at most timeout_usec. */
int local_call(const char *socket_path, json_t *request, int64_t timeout_usec, json_t **ret,
               struct error *err);
