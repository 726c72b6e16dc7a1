/* Virtual time, chance and the trace. One seed decides everything that a run does. */
#pragma once

#include "base/base.h"

#define MSEC(n) ((int64_t)(n)*USEC_PER_MSEC)
#define SECONDS(n) ((int64_t)(n)*USEC_PER_SEC)
#define MINUTES(n) ((int64_t)(n)*USEC_PER_MINUTE)
/* Earlier than any time in a run, and safe in sums. */
#define NEVER (-365 * USEC_PER_DAY)

/* Something that can be killed or frozen, with all that it waits for. */
struct process {
    bool alive;
    unsigned life; /* rises at each start and end */
    int64_t frozen_until;
};

typedef void alarm_fn(void *arg);

struct alarm {
    alarm_fn *function;
    void *arg;
    struct process *process; /* or NULL */
    unsigned life;
    int64_t at;
    uint64_t order;
    size_t slot; /* in the queue, from 1; 0 if it is not set */
};

extern int64_t sim_now; /* microseconds since the run began */
extern struct process *running_process;
extern bool tracing;

void engine_begin(uint64_t seed);
/* Runs the next alarm. Returns a digest of the times of all so far. */
uint64_t engine_step(void);

struct alarm alarm_for(struct process *process, alarm_fn *function, void *arg);
void alarm_set(struct alarm *alarm, int64_t delay);
void alarm_set_within(struct alarm *alarm, int64_t delay);
void alarm_stop(struct alarm *alarm);
void after(int64_t delay, alarm_fn *function, void *arg);
/* Waits while the process is frozen, and is dropped if it ends. */
void after_in(struct process *process, int64_t delay, alarm_fn *function, void *arg);

void process_start(struct process *process);
void process_end(struct process *process);
bool process_responds(const struct process *process);

uint64_t draw_bits(void);
int64_t draw(int64_t low, int64_t high); /* both included */
bool chance(unsigned percent);
#define DRAW_ONE(...)                                        \
    ({                                                       \
        const int64_t choices_[] = {__VA_ARGS__};            \
        choices_[draw(0, (int64_t)ARRAY_LEN(choices_) - 1)]; \
    })

/* Zeroed memory that lasts until the next run begins. */
void *run_alloc(size_t size) __attribute__((returns_nonnull));
char *run_printf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
#define RUN_NEW(type, ...) \
    ((type *)memcpy(run_alloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

/* The arguments are not evaluated unless a trace is wanted, so they must change nothing. */
#define trace(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)
void trace_line(const char *who, const char *format, ...) PRINTF(2, 3);
