/* What report, export and backup share: finding the stores. */
#pragma once

#include "config/config.h"
#include "store/db.h"

#define STORE_HELP \
    "  --store PATH            read this store or state directory, and not [hub] state_dir;\n"

/* Opens those named, or else the hub's. Returns an exit code, having said what went wrong. */
int cli_open_stores(struct config *config, const struct strv *paths, struct db_set *stores);
/* The same for a command that needs nothing else from the file of --config. */
int cli_load_stores(const char *config_path, const struct strv *paths, struct db_set *stores);
