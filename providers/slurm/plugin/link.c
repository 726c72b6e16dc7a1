#include "providers/slurm/plugin/link.h"

#include <sys/socket.h>

#include "proto/gate.h"

/* A hub that lets this much pile up is not reading. */
#define BACKLOG_LIMIT (32 << 20)
#define READS_IN_A_ROW 16

bool link_open(struct link *link)
{
    const char *path = getenv("MUSTER_SOCKET");
    link->fd = gate_connect(is_empty(path) ? HUB_SOCKET_DEFAULT : path);
    link->fd = MAX(link->fd, -1);
    return link->fd >= 0;
}

void link_close(struct link *link)
{
    closep(&link->fd);
    buffer_done(&link->out);
    *link = (struct link){.fd = -1};
}

void link_send(struct link *link, const char *text)
{
    if (link->fd >= 0 &&
        (link->out.size > BACKLOG_LIMIT || !buffer_try_add(&link->out, text, strlen(text))))
        link_close(link);
}

void link_flush(struct link *link)
{
    if (!link->out.size)
        return;
    ssize_t count = send(link->fd, link->out.data, link->out.size, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        link_close(link);
    else if (count > 0)
        buffer_drop(&link->out, count);
}

bool link_receive(struct link *link, void (*each)(const char *line))
{
    bool heard = false;
    for (int i = 0; i < READS_IN_A_ROW && link->fd >= 0; i++) {
        /* A line that fills the buffer reads as 0 bytes, and so closes the link. */
        ssize_t count =
            recv(link->fd, link->in + link->in_size, sizeof link->in - link->in_size, 0);
        if (count <= 0) {
            if (count == 0 || (errno != EAGAIN && errno != EINTR))
                link_close(link);
            break;
        }
        heard = true;
        char *line = link->in, *end = link->in + link->in_size + count;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            each(line);
            if (link->fd < 0)
                return heard;
        }
        link->in_size = end - line;
        memmove(link->in, line, link->in_size);
    }
    return heard;
}
