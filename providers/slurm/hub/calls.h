/* Runs Slurm's commands for the hub. */
#pragma once

#include <sys/queue.h>

#include "io/child.h"
#include "providers/slurm/hub/scheduler.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct call {
    TAILQ_ENTRY(call) link;
    struct slurm *slurm;
    struct strv argv;
    struct child *child;
    bool direct; /* it went to this host's controller alone */
    int (*read)(struct call *call, char *output, struct error *err); /* NULL for an action */
    union {
        scheduler_node_fn *node;
        scheduler_job_fn *job;
        scheduler_facts_fn *facts;
    } each;
    scheduler_done_fn *done;
    void *arg;
};

struct slurm {
    sd_event *loop;
    struct slurm_settings settings;
    struct strv environment;
    int64_t requeue_delay_usec;
    TAILQ_HEAD(, call) running, queued;
    unsigned running_actions;

    /* For a backup that is in charge: see own_controller.h. */
    struct timer slow_timer;
    int64_t next_probe_usec;
    struct child *probe;
    int own_conf_fd;
    bool direct;
};

struct slurm *slurm_new(sd_event *loop, const struct slurm_settings *settings);
void slurm_free(void *self);

/* Starts every question that is under way afresh. One that reached a standby would sleep for half
 * of SlurmctldTimeout. */
void slurm_ask_again(void *self);

struct call *call_new(struct slurm *slurm, const char *const *words, scheduler_done_fn *done,
                      void *arg);
void call_start(struct call *call);
