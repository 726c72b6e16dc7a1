/* Power's files under state_dir: requests/, which the commands write, and power.json, the hub's own
 * table. The hub leaves them to a thread, so that a slow disk delays nothing else. */
#pragma once

#include "base/json.h"
#include "base/strv.h"
#include "io/loop.h"

/* For a command: returns once the request would survive a power cut. */
int power_spool_write(const char *state_dir, const json_t *request, struct error *err);

/* At start. *ret is NULL if there is no file. */
int power_state_read(const char *state_dir, json_t **ret, struct error *err);
void power_state_set_aside(const char *state_dir);

struct power_disk;

/* failure is about the state. requests are those that were found, oldest first. */
typedef void power_disk_fn(const char *failure, const json_t *requests, void *arg);

struct power_disk *power_disk_new(sd_event *loop, const char *state_dir, power_disk_fn *done,
                                  void *arg);
void power_disk_free(struct power_disk *disk);

bool power_disk_busy(const struct power_disk *disk);

/* Saves state, unless it is NULL, and takes it over. Once it is saved, removes the requests that
 * earlier passes found, which it must reflect. Then looks for more. */
void power_disk_start(struct power_disk *disk, json_t *state);
