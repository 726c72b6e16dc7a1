/* The [gce] and [nodeset NAME] sections. */
#pragma once

#include "api/power.h"
#include "base/json.h"
#include "base/map.h"

#define GCE_CLUSTER_LABEL "muster-cluster"
#define GCE_NODESET_LABEL "muster-nodeset"
#define GCE_NAME_LIMIT 63

struct gce_settings {
    const char *project;
    const char *api_url, *certs_url, *metadata_url;
    unsigned requests_per_second;
};

struct gce_nodeset {
    struct nodeset base;
    char *template_path; /* "projects/P/global/instanceTemplates/T", or a regional one */
    json_t *labels, *metadata;

    json_t *template; /* its properties as last read, or NULL */
    int64_t template_usec;
};

struct gce_config {
    struct gce_settings settings;
    char *metadata_url; /* without a path */
    struct strv names, projects;
    struct map sets;  /* struct gce_nodeset, by name */
    struct map nodes; /* the same, by node */
};

extern const struct config_section gce_section, gce_nodeset_section;

/* *ret needs gce_config_done() after an error too. */
int gce_config_read(struct config *config, struct gce_config *ret, struct error *err);
void gce_config_done(struct gce_config *config);

/* A name as a label's value: lower case, with '-' for what a label cannot hold. */
const char *gce_label_value(const char *name, char buffer[GCE_NAME_LIMIT + 1]);
#define GCE_LABEL_VALUE(name) gce_label_value(name, (char[GCE_NAME_LIMIT + 1]){0})
