/* What the records of the model share: the time, which is always passed in, and state tables. */
#pragma once

#include "base/base.h"

/* In the model a time is monotonic unless its name says wall, and 0 means never. */
struct moment {
    int64_t usec, wall_usec;
};

static inline int64_t moment_to_wall(struct moment now, int64_t usec)
{
    return now.wall_usec - (now.usec - usec);
}

enum answer { ANSWER_UNKNOWN, ANSWER_NO, ANSWER_YES };

#define ANY_STAGE (-1)

/* A row of a state table. The first row that fits counts. */
struct edge {
    int from, on, to;
};

/* Moves a record with the fields stage and since_usec; yields whether the table has such a row. */
#define TRANSITION(record, edges, input, now_usec)                                   \
    ({                                                                               \
        int to_ = edge_target(edges, ARRAY_LEN(edges), (int)(record)->stage, input); \
        if (to_ >= 0 && to_ != (int)(record)->stage) {                               \
            (record)->stage = to_;                                                   \
            (record)->since_usec = (now_usec);                                       \
        }                                                                            \
        to_ >= 0;                                                                    \
    })

static inline int edge_target(const struct edge *edges, size_t count, int from, int on)
{
    for (size_t i = 0; i < count; i++)
        if (edges[i].on == on && (edges[i].from == from || edges[i].from == ANY_STAGE))
            return edges[i].to;
    return -1;
}

/* The first pause, `factor` times longer for each further failure. */
static inline int64_t growing_pause_usec(unsigned failures, int64_t first_usec, unsigned factor,
                                         int64_t longest_usec)
{
    while (failures-- > 1 && first_usec < longest_usec)
        first_usec *= factor;
    return MIN(first_usec, longest_usec);
}

/* How fresh the scheduler's word on a node or a job is, and what the hub is doing to it. */
struct freshness {
    int64_t asked_usec, answered_usec; /* of the last poll that spoke of it */
    int64_t wanted_usec;               /* someone needs a poll that begins at or after this */
    bool acting;                       /* a command that changes it is under way */
    int64_t acted_usec;                /* when the last one ended */
    unsigned failures;                 /* of such commands, in a row */
};
