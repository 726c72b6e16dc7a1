/* The Compute API's shapes: requests to write, and errors and instances to read. No I/O. */
#pragma once

#include "providers/gce/config.h"

struct gce_fault {
    enum power_fault kind;
    int rank; /* of several errors, the one that says most is kept */
    char reason[512];
};

/* Of a reply that is not 200. body is NULL if it was not JSON. */
void gce_fault_of_reply(long status, const json_t *body, struct gce_fault *ret);

/* Adds the errors of an operation that has ended, if it has any. */
void gce_fault_add_operation(struct gce_fault *fault, const json_t *operation);

/* How many VMs a bulk operation made and kept; -1 if it does not say. */
int64_t gce_bulk_created(const json_t *operation);

/* The end of a link. "" for NULL. */
const char *gce_link_name(const char *link);

/* RFC 3339 with any offset; 0 if it is not that. */
int64_t gce_parse_time(const char *text);

/* A name as a label's value: lower case, with '-' for what a label cannot hold. */
const char *gce_label_value(const char *name, char buffer[GCE_NAME_LIMIT + 1]);
#define GCE_LABEL_VALUE(name) gce_label_value(name, (char[GCE_NAME_LIMIT + 1]){0})

/* False if it is not an instance. */
bool gce_parse_instance(const json_t *instance, const char *project, const char *cluster,
                        struct vm_info *ret);

/* "projects/PROJECT/zones/ZONE/" and then the rest. */
char *gce_zone_path(const char *location, const char *format, ...) PRINTF(2, 3);

/* The method and the path, from "projects/" on, that carry out an order. */
const char *gce_order_method(const struct vm_order *order);
char *gce_order_path(const struct vm_order *order);

/* The body of a bulkInsert. The API replaces labels and metadata whole, so the template's are
 * merged in here. */
json_t *gce_create_body(const struct vm_order *order, const char *cluster);
