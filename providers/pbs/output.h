/* What PBS's commands print, as the hub's nodes and jobs. */
#pragma once

#include "api/scheduler.h"
#include "base/json.h"

/* From -F json: the object under key, such as "nodes" or "Jobs". It is empty if there is none. */
int pbs_parse_listing(const char *text, size_t size, const char *key, json_t **ret,
                      struct error *err);

/* With short_names, a name ends at its first dot. */
void pbs_read_nodes(json_t *nodes, bool short_names, scheduler_node_fn *each, void *arg);
/* Times must have been printed in UTC. */
void pbs_read_jobs(json_t *jobs, bool short_names, scheduler_job_fn *each, void *arg);

/* Adds the ids of the jobs on those nodes. */
void pbs_read_placed_jobs(json_t *nodes, bool short_names, const struct strv *names,
                          struct strv *ids);

/* From qmgr's listings of the server and the schedulers: adds the directives that start a cycle in
 * each scheduler that is on, and in no other. */
void pbs_cycle_directives(const char *listing, struct strv *directives);

/* "12.head", "7[3].head.example.org" and the like. */
bool pbs_is_job_id(const char *text);

/* A copy of a setting in the text of pbs.conf, or NULL. */
char *pbs_conf_value(const char *text, const char *name);
