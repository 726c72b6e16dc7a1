#include "io/loop.h"

#include <signal.h>

/* sd-event reads an accuracy of 0 as 250 ms. */
#define TIMER_ACCURACY_USEC 100

static void block_signal(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

int loop_new(sd_event **ret, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard exit statuses */
    block_signal(SIGCHLD);
    int r = sd_event_new(ret);
    return r < 0 ? error_set(err, r, "cannot create the event loop: %s", strerror(-r)) : 0;
}

int loop_on_signal(sd_event *loop, int signal_number, sd_event_signal_handler_t handler, void *arg)
{
    block_signal(signal_number);
    return sd_event_add_signal(loop, NULL, signal_number, handler, handler ? arg : NULL);
}

void source_close(sd_event_source **source)
{
    if (*source)
        sd_event_source_set_enabled(*source, SD_EVENT_OFF);
    *source = sd_event_source_unref(*source);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *arg)
{
    const struct timer *timer = arg;
    timer->function(timer->arg);
    return 0;
}

void timer_init(struct timer *timer, sd_event *loop, void (*function)(void *arg), void *arg)
{
    *timer = (struct timer){.function = function, .arg = arg};
    /* This fails for want of memory, or on a loop that has ended and will run no timer. */
    if (sd_event_add_time(loop, &timer->source, CLOCK_MONOTONIC, 0, TIMER_ACCURACY_USEC, on_timer,
                          timer) == -ENOMEM)
        must(NULL);
    timer_stop(timer);
}

void timer_start(struct timer *timer, int64_t delay_usec)
{
    if (!timer->source)
        return;
    sd_event_source_set_time(timer->source, clock_monotonic_usec() + MAX(delay_usec, 0));
    sd_event_source_set_enabled(timer->source, SD_EVENT_ONESHOT);
}

void timer_start_within(struct timer *timer, int64_t delay_usec)
{
    uint64_t due;
    if (!timer_running(timer) || sd_event_source_get_time(timer->source, &due) < 0 ||
        (int64_t)due > clock_monotonic_usec() + delay_usec)
        timer_start(timer, delay_usec);
}

void timer_stop(struct timer *timer)
{
    if (timer->source)
        sd_event_source_set_enabled(timer->source, SD_EVENT_OFF);
}

bool timer_running(const struct timer *timer)
{
    int enabled = SD_EVENT_OFF;
    if (timer->source)
        sd_event_source_get_enabled(timer->source, &enabled);
    return enabled != SD_EVENT_OFF;
}

void timer_done(struct timer *timer)
{
    source_close(&timer->source);
}
