/* Goes on timing the files of io checks after the boot. */
#pragma once

#include "base/json.h"
#include "io/loop.h"
#include "node/checks/check.h"

struct sampler;

/* stalled gets the data of an io event, less its jobs, and takes it. */
struct sampler *sampler_new(sd_event *loop, const struct checks *checks,
                            void (*stalled)(json_t *data, void *arg), void *arg);
void sampler_free(struct sampler *sampler); /* takes NULL */
