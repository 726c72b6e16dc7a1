/* For `muster doctor`: whether the hub could work with this configuration. It only reads. */
#pragma once

#include "config/config.h"

enum gce_check_kind { GCE_CHECK_TOKEN, GCE_CHECK_LIST, GCE_CHECK_TEMPLATE };

struct gce_check {
    enum gce_check_kind kind;
    const char *subject; /* the metadata server, the project or the node set */
    const char *failure; /* NULL if it is sound */
};
typedef void gce_check_fn(const struct gce_check *check, void *arg);

/* Blocks, within the deadlines of the calls. Without a token nothing else is checked. Fails only on
 * bad configuration. */
int gce_check(struct config *config, gce_check_fn *each, void *arg, struct error *err);
