#include "io/probe.h"

#include <netdb.h>
#include <sys/socket.h>

#define DEADLINE_USEC (10 * USEC_PER_SEC)
#define PORT "9" /* any will do, as a refusal is an answer too */

struct probe {
    int fd, error;
    sd_event_source *io;
    struct timer timer;
    probe_done_fn *done;
    void *arg;
};

void probe_cancel(struct probe *probe)
{
    source_close(&probe->io);
    timer_done(&probe->timer);
    closep(&probe->fd);
    free(probe);
}

static void finish(void *arg)
{
    struct probe probe = *(struct probe *)arg;
    probe_cancel(arg);
    probe.done(probe.error == EHOSTUNREACH, probe.arg);
}

static int on_connected(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *arg)
{
    struct probe *probe = arg;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &probe->error, &(socklen_t){sizeof probe->error});
    finish(probe);
    return 0;
}

struct probe *probe_start(sd_event *loop, const char *address, probe_done_fn *done, void *arg)
{
    struct probe *probe = NEW(struct probe);
    *probe = (struct probe){.fd = -1, .done = done, .arg = arg};
    timer_init(&probe->timer, loop, finish, probe);
    timer_start(&probe->timer, 0);
    struct addrinfo *found;
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(address, PORT, &hints, &found))
        return probe;
    probe->fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe->fd >= 0 && connect(probe->fd, found->ai_addr, found->ai_addrlen) < 0 &&
        errno == EINPROGRESS &&
        sd_event_add_io(loop, &probe->io, probe->fd, EPOLLOUT, on_connected, probe) >= 0)
        timer_start(&probe->timer, DEADLINE_USEC);
    freeaddrinfo(found);
    return probe;
}
