/* The sd-event loop as Muster uses it. */
#pragma once

#include <systemd/sd-event.h>

#include "base/error.h"
#include "io/clock.h"

/* Also blocks SIGCHLD, for child sources, and ignores SIGPIPE. Call it before starting threads. */
int loop_new(sd_event **ret, struct error *err);

/* Blocks the signal and handles it on the loop. A NULL handler ends the loop with code 0. */
int loop_on_signal(sd_event *loop, int signal_number, sd_event_signal_handler_t handler, void *arg);

/* Turns the source off, releases it and clears the pointer, which may be NULL. */
void source_close(sd_event_source **source);

/* A one-shot timer, precise to a fraction of a millisecond. It must not move once initialised.
 * Its function may start it again, or end it and free it. */
struct timer {
    sd_event_source *source;
    void (*function)(void *arg);
    void *arg;
};

void timer_init(struct timer *timer, sd_event *loop, void (*function)(void *arg), void *arg);
void timer_start(struct timer *timer, int64_t delay_usec);
/* Like timer_start, but leaves a timer that is due sooner as it is. */
void timer_start_within(struct timer *timer, int64_t delay_usec);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);
void timer_done(struct timer *timer); /* safe on a zeroed timer */
