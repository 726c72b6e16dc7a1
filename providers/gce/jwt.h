/* GCE's signed instance identity: an RS256 JSON Web Token. No I/O. */
#pragma once

#include "api/power.h"
#include "base/json.h"

#define GCE_JWT_LIMIT 8192

/* keys is Google's key set, or NULL. Fills in the VM's name, location and id, and started_usec
 * with the time of signing. -ENOKEY if the key that it names is not in the set. */
int gce_jwt_verify(const char *token, const json_t *keys, const char *audience, int64_t wall_usec,
                   struct vm_info *ret, struct error *err);
