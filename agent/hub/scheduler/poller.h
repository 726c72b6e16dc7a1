/* Decides when to ask the scheduler. With nothing waiting it asks nothing. While jobs wait it looks
 * at nodes and at jobs once a second each, however many there are. After a push it looks at nodes
 * in quick succession, and then ever more slowly, since the push comes a little before "up". */
#pragma once

#include "hub/hub.h"

/* One kind of look; at most one of each is under way. Times are monotonic. */
struct look {
    struct timer timer;
    bool running;
    int64_t due_usec; /* of a look that was asked for meanwhile; 0 for none */
    int64_t started_usec, answered_usec, took_usec;
    char *failure; /* of the last one, or NULL */
};

struct looker {
    struct hub *hub;
    struct look nodes, jobs;
    struct strv departed; /* ids that the look at jobs is following up */
};

struct looker *looker_new(struct hub *hub);
void looker_free(struct looker *looker);

/* A node's agent says that it is ready. */
void looker_pushed(struct looker *looker, struct node *node);
/* urgent: it may be a warm job, which every moment delays. */
void looker_job_arrived(struct looker *looker, bool urgent);
/* There may be waiting jobs that no gate has announced. */
void looker_discover_jobs(struct looker *looker);

/* The pause before the next look at nodes, with a push this old not yet confirmed; -1 to give up.
 */
int64_t looker_pause_usec(int64_t push_age_usec, int64_t last_look_took_usec);
