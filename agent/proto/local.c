#include "proto/local.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "base/text.h"
#include "io/clock.h"
#include "proto/gate.h"

static bool wait_for(int fd, short events, int64_t deadline_usec)
{
    int64_t left = deadline_usec - clock_monotonic_usec();
    return left > 0 && poll(&(struct pollfd){.fd = fd, .events = events}, 1,
                            (int)(left / USEC_PER_MSEC) + 1) != 0;
}

/* A hub that refuses closes early, and its reason is still there to read: only time is an error. */
static int send_all(int fd, const char *text, int64_t deadline_usec)
{
    for (size_t left = strlen(text); left;) {
        ssize_t count = send(fd, text, left, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            break;
        if (count < 0 && !wait_for(fd, POLLOUT, deadline_usec))
            return -ETIMEDOUT;
        text += MAX(count, 0);
        left -= (size_t)MAX(count, 0);
    }
    return 0;
}

static int receive_line(int fd, struct buffer *into, int64_t deadline_usec)
{
    while (into->size < LOCAL_REPLY_LIMIT) {
        if (!wait_for(fd, POLLIN, deadline_usec))
            return -ETIMEDOUT;
        char chunk[65536];
        ssize_t count = read(fd, chunk, sizeof chunk);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (count <= 0)
            return -ECONNRESET;
        buffer_add(into, chunk, count);
        if (chunk[count - 1] == '\n')
            return 0;
    }
    return -EMSGSIZE;
}

int local_call(const char *socket_path, json_t *request, int64_t timeout_usec, json_t **ret,
               struct error *err)
{
    int64_t deadline_usec = clock_monotonic_usec() + timeout_usec;
    CLEANUP(closep) int fd = gate_connect(socket_path);
    if (fd == -EACCES || fd == -EPERM)
        return error_set(err, fd, "%s is only for root and the hub's user; run this as one of them",
                         socket_path);
    if (fd < 0)
        return error_set(err, fd, "no hub at %s (%s); start it with: systemctl start muster-hub",
                         socket_path, strerror(-fd));

    json_object_set_new(request, "version", json_integer(GATE_VERSION));
    CLEANUP(freep) char *body = json_to_line(request);
    CLEANUP(freep) char *line = xasprintf("%s\n", body);
    CLEANUP(buffer_done) struct buffer received = {0};
    int r = send_all(fd, line, deadline_usec);
    if (r >= 0)
        r = receive_line(fd, &received, deadline_usec);
    if (r < 0)
        return error_set(err, r, "the hub at %s gave no answer within %s (%s); see its log",
                         socket_path, FORMAT_DURATION(timeout_usec), strerror(-r));

    JSON_AUTO json_t *reply = NULL;
    if ((r = json_parse_object(received.data, received.size, 16, &reply, err)) < 0)
        return error_prefix(err, r, "the hub's answer");
    if (json_get_string(reply, "error"))
        return error_set(err, -EREMOTEIO, "%s", json_get_string(reply, "error"));
    if (ret)
        *ret = TAKE(reply);
    return 0;
}
