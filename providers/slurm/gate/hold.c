#include "providers/slurm/gate/hold.h"

#include <sys/socket.h>

#include "io/clock.h"
#include "proto/gate.h"

#define RECONNECT_USEC (100 * USEC_PER_MSEC)

static int connect_to_hub(struct hold *hold)
{
    int fd = gate_connect(hold->socket_path);
    hold->fd = MAX(fd, -1);
    hold->greeting_sent = hold->line_length = 0;
    hold->reconnect_usec =
        clock_monotonic_usec() + RECONNECT_USEC / 2 + random_below(RECONNECT_USEC);
    return fd;
}

void hold_begin(struct hold *hold, const char *socket_path, int64_t longest_usec)
{
    int64_t now = clock_monotonic_usec();
    *hold = (struct hold){
        .socket_path = socket_path, .fd = -1, .heard_usec = now, .cap_usec = now + longest_usec};
    CLEANUP(freep)
    char *wait = gate_wait_line(environ, true, clock_wall_usec(), &hold->job, &hold->attempt);
    if (!wait)
        return;
    hold->greeting = xasprintf("gate %d script\n%s", GATE_VERSION, wait);
    /* Waiting for a hub that is absent would delay warm jobs too. A full queue is a busy hub. */
    int r = connect_to_hub(hold);
    hold->waiting = r >= 0 || r == -EAGAIN;
}

static int64_t deadline_usec(const struct hold *hold)
{
    return MIN(hold->cap_usec, hold->heard_usec + gate_patience_usec(hold->job));
}

static bool greeted(const struct hold *hold)
{
    return !hold->greeting[hold->greeting_sent];
}

int hold_prepare(const struct hold *hold, struct pollfd *ret)
{
    *ret = (struct pollfd){.fd = hold->fd, .events = POLLIN};
    if (!hold->waiting)
        return -1;
    if (!greeted(hold))
        ret->events |= POLLOUT;
    int64_t due =
        hold->fd < 0 ? MIN(hold->reconnect_usec, deadline_usec(hold)) : deadline_usec(hold);
    return (int)(MAX(due - clock_monotonic_usec(), 0) / USEC_PER_MSEC) + 1;
}

static void hear_line(struct hold *hold)
{
    hold->line[hold->line_length] = '\0';
    hold->line_length = 0;
    uint32_t job;
    unsigned attempt;
    enum gate_order order = gate_parse_order(hold->line, &job, &attempt);
    if (order != GATE_OTHER && job == hold->job && attempt == hold->attempt) {
        hold->waiting = false;
        hold->released = order == GATE_RELEASE;
    }
    /* Anything else, such as a refusal before each close, does not show a hub at work. */
    if (after_prefix(hold->line, "ping"))
        hold->heard_usec = clock_monotonic_usec();
}

static void exchange(struct hold *hold)
{
    if (!greeted(hold)) {
        const char *rest = hold->greeting + hold->greeting_sent;
        ssize_t sent = send(hold->fd, rest, strlen(rest), MSG_NOSIGNAL);
        hold->greeting_sent += (size_t)MAX(sent, 0);
    }
    char chunk[4096];
    ssize_t count = read(hold->fd, chunk, sizeof chunk);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        closep(&hold->fd);
    for (ssize_t i = 0; i < count; i++) {
        if (chunk[i] == '\n')
            hear_line(hold);
        else if (hold->line_length < sizeof hold->line - 1)
            hold->line[hold->line_length++] = chunk[i];
    }
}

void hold_step(struct hold *hold)
{
    if (!hold->waiting)
        return;
    if (hold->fd < 0 && clock_monotonic_usec() >= hold->reconnect_usec)
        connect_to_hub(hold);
    if (hold->fd >= 0)
        exchange(hold);
    if (!hold->waiting || clock_monotonic_usec() >= deadline_usec(hold))
        hold_end(hold);
}

void hold_end(struct hold *hold)
{
    if (hold->waiting && hold->fd >= 0 && greeted(hold)) {
        CLEANUP(freep) char *gone = xasprintf("gone %u %u\n", hold->job, hold->attempt);
        send(hold->fd, gone, strlen(gone), MSG_NOSIGNAL);
    }
    hold->waiting = false;
    closep(&hold->fd);
    free(TAKE(hold->greeting));
}
