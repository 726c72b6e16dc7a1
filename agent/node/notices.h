/* Follows the documents in which the cloud announces preemption and maintenance. */
#pragma once

#include "node/metadata.h"

struct notices;

/* Called at every reading that shows the notice. */
typedef void notice_fn(const struct cloud_notice *notice, void *arg);

struct notices *notices_new(sd_event *loop, struct metadata *metadata, const struct cloud *cloud,
                            const struct cloud_identity *identity, notice_fn *found, void *arg);
void notices_free(struct notices *notices); /* takes NULL */

/* Reads every document once more, without waiting for a change, and then calls done, perhaps at
 * once. The power button can come before a notice has been read. */
void notices_look_last(struct notices *notices, void (*done)(void *arg));
