/* The hub as the ResumeProgram of a cloud: it hears requests, and carries out what the table plans.
 */
#pragma once

#include "hub/hub.h"
#include "hub/power/table.h"

/* The members of a struct hub_module. Its create is the caller's, which knows the providers. */
int power_create(struct hub *hub, const struct power_provider *provider, void **ret,
                 struct error *err);
void power_destroy(void *self);
void power_nodes_seen(void *self, enum poll_kind kind);
int power_command(void *self, const char *name, const json_t *json, json_t *reply,
                  struct error *err);
void power_status(void *self, json_t *status);

/* The rest is for the module's own files. Times are monotonic. */

struct power {
    struct hub *hub;
    struct power_table table;
    struct timer timer;

    struct power_disk *disk;
    bool spool_read;
    int64_t disk_usec; /* when its latest pass began */
    char *disk_problem;

    int64_t look_ended_usec, look_asked_usec;
    int64_t entered_usec; /* when nodes without a VM were last looked for */
    bool in_charge, checking_charge;
    int64_t charge_usec; /* when the latest answer came */

    bool listing;
    struct vm *listed;
    size_t listed_count;
    int64_t listing_begun_usec, listing_ended_usec;
    unsigned listing_failures;
    int64_t listing_pause_usec;

    struct map questions; /* about single VMs */
    int64_t quiet_usec;   /* no order goes out before this, after the API refused one */
    char *order_problem;  /* of the latest order that failed */
    int64_t order_problem_usec;

    bool drains_rests;
    int64_t resting_usec; /* some node set rests until then */
    int64_t drained_usec; /* a look that began before this does not show the latest drain */

    struct map claims;
};

struct moment power_now(void);

/* Brings the next step forward. */
void power_wake(struct power *power, int64_t delay_usec);

/* power_calls.c: the calls to the provider that are due. New orders go out only with may_send. */
void power_advance_orders(struct power *power, bool may_send, struct moment now);
void power_advance_listing(struct power *power, const struct power_needs *needs, struct moment now);
void power_advance_questions(struct power *power, struct moment now);
/* How many more orders to power down are worth making now. */
size_t power_room(const struct power *power);

/* power_rest.c */
bool power_drains_rests(const struct hub *hub, const struct power_config *config);
/* Straight after a look, since it must not drain over a reason that someone has just set. */
void power_drain_resting(struct power *power, struct moment now);

/* identity.c */
void power_verify_identity(void *self, const struct identity_claim *claim, identity_done_fn *done,
                           void *arg);
void power_claim_free(void *pointer);
