#include "hub/control/local_server.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/buffer.h"
#include "base/file.h"
#include "hub/control/commands.h"
#include "io/log.h"
#include "proto/gate.h"
#include "proto/local.h"

/* For a command to be sent and its answer read, and for a gate to say what it is. */
#define PEER_DEADLINE_USEC (30 * USEC_PER_SEC)
#define GATE_BACKLOG_LIMIT (16 << 20)

enum peer_kind { PEER_NEW, PEER_SCRIPT, PEER_PLUGIN, PEER_ANSWERED };

struct peer {
    struct gate gate; /* first, so that each can be cast to the other */
    LIST_ENTRY(peer) link;
    struct local_server *server;
    int fd;
    sd_event_source *io;
    enum peer_kind kind;
    const char *state;
    int64_t accepted_usec;
    struct buffer in, out;
};

struct local_server {
    struct hub *hub;
    int fd, lock_fd;
    sd_event_source *io;
    struct timer ping;
    LIST_HEAD(, peer) peers;
};

static void peer_free(struct peer *peer)
{
    LIST_REMOVE(peer, link);
    source_close(&peer->io);
    close(peer->fd);
    buffer_done(&peer->in);
    buffer_done(&peer->out);
    free(peer);
}

static bool is_gate(const struct peer *peer)
{
    return peer->kind == PEER_SCRIPT || peer->kind == PEER_PLUGIN;
}

static void peer_close(struct peer *peer)
{
    if (peer->kind == PEER_PLUGIN)
        log_info("the controller's plugin has disconnected");
    if (is_gate(peer))
        hub_gate_closed(peer->server->hub, &peer->gate);
    peer_free(peer);
}

/* Never frees the peer, since jobs point to it: a shutdown makes the loop come back and close it.
 */
static void peer_flush(struct peer *peer)
{
    ssize_t count =
        peer->out.size ? send(peer->fd, peer->out.data, peer->out.size, MSG_NOSIGNAL) : 0;
    bool broken = (count < 0 && errno != EAGAIN && errno != EINTR) ||
                  (is_gate(peer) && peer->out.size > GATE_BACKLOG_LIMIT);
    buffer_drop(&peer->out, broken ? peer->out.size : (size_t)MAX(count, 0));
    if (broken || (peer->kind == PEER_ANSWERED && !peer->out.size))
        shutdown(peer->fd, SHUT_RDWR);
    bool reading = peer->kind != PEER_ANSWERED || !peer->out.size;
    sd_event_source_set_io_events(peer->io,
                                  (reading ? EPOLLIN : 0) | (peer->out.size ? EPOLLOUT : 0));
}

static void peer_send(struct peer *peer, const char *text)
{
    bool was_idle = !peer->out.size;
    buffer_add(&peer->out, text, strlen(text));
    if (was_idle || peer->out.size > GATE_BACKLOG_LIMIT)
        peer_flush(peer);
}

/* A gate that has gone is closed later, from the loop. */
static void peer_order(struct gate *gate, const char *verb, const char *job, unsigned attempt)
{
    CLEANUP(freep) char *line = xasprintf("%s %s %u\n", verb, job, attempt);
    peer_send((struct peer *)gate, line);
}

static void answer(struct peer *peer, json_t *reply)
{
    json_object_set_new(reply, "version", json_integer(GATE_VERSION));
    CLEANUP(freep) char *body = json_to_line(reply);
    CLEANUP(freep) char *line = xasprintf("%s\n", body);
    peer->kind = PEER_ANSWERED;
    peer_send(peer, line);
}

static void refuse(struct peer *peer, const char *why)
{
    JSON_AUTO json_t *reply = json_pack("{s:o}", "error", json_text(why, 1024));
    answer(peer, reply);
}

static void take_command(struct peer *peer, const char *line)
{
    struct error err;
    JSON_AUTO json_t *request = NULL;
    JSON_AUTO json_t *reply = json_object();
    if (json_parse_object(line, strlen(line), 16, &request, &err) < 0 ||
        hub_command(peer->server->hub, request, reply, &err) < 0)
        refuse(peer, err.text);
    else
        answer(peer, reply);
}

static bool take_gate_line(struct peer *peer, char *text)
{
    struct gate_line line;
    if (!gate_line_parse(text, &line) || (line.kind == GATE_LINE_HELLO) != (peer->kind == PEER_NEW))
        return false;
    if (line.kind == GATE_LINE_HELLO) {
        peer->kind = line.plugin ? PEER_PLUGIN : PEER_SCRIPT;
        peer->gate.order = peer_order;
        peer_send(peer, "ping\n");
    } else {
        if (line.kind == GATE_LINE_STATE)
            peer->state = line.state;
        hub_gate_line(peer->server->hub, &peer->gate, peer->kind == PEER_PLUGIN, &line);
    }
    return true;
}

/* Returns whether the peer may stay. */
static bool peer_read(struct peer *peer)
{
    char chunk[65536];
    ssize_t count = read(peer->fd, chunk, sizeof chunk);
    if (count <= 0 || peer->kind == PEER_ANSWERED)
        return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
    buffer_add(&peer->in, chunk, count);
    char *line = peer->in.data, *end = line + peer->in.size;
    for (char *newline; peer->kind != PEER_ANSWERED && (newline = memchr(line, '\n', end - line));
         line = newline + 1) {
        *newline = '\0';
        if (peer->kind == PEER_NEW && *line == '{') {
            take_command(peer, line);
        } else if (!take_gate_line(peer, line)) {
            log_warning(
                "closed a local connection that does not speak version %d of the gate's protocol",
                GATE_VERSION);
            return false;
        }
    }
    buffer_drop(&peer->in, line - peer->in.data);
    return peer->in.size <= (is_gate(peer) ? GATE_LINE_LIMIT : LOCAL_REQUEST_LIMIT);
}

static int on_peer(UNUSED sd_event_source *source, UNUSED int fd, uint32_t events, void *arg)
{
    struct peer *peer = arg;
    if (events & EPOLLOUT)
        peer_flush(peer);
    if ((events & ~EPOLLOUT) && !peer_read(peer))
        peer_close(peer);
    return 0;
}

static int on_connection(sd_event_source *source, int listener, UNUSED uint32_t events, void *arg)
{
    struct local_server *server = arg;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        /* Out of descriptors: the next ping tries again, where the loop would spin. */
        if (errno == EMFILE || errno == ENFILE)
            sd_event_source_set_enabled(source, SD_EVENT_OFF);
        timer_start_within(&server->ping, GATE_PING_USEC);
        return 0;
    }
    struct peer *peer = NEW(struct peer);
    *peer = (struct peer){.server = server, .fd = fd, .accepted_usec = clock_monotonic_usec()};
    LIST_INSERT_HEAD(&server->peers, peer, link);
    struct ucred who;
    if (sd_event_add_io(server->hub->loop, &peer->io, fd, EPOLLIN, on_peer, peer) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who}) < 0) {
        peer_free(peer);
        return 0;
    }
    if (who.uid != 0 && who.uid != geteuid())
        refuse(peer,
               "the hub's socket is only for root and the hub's user; run this as one of them");
    timer_start_within(&server->ping, GATE_PING_USEC);
    return 0;
}

static void on_ping(void *arg)
{
    struct local_server *server = arg;
    int64_t now_usec = clock_monotonic_usec();
    for (struct peer *peer = LIST_FIRST(&server->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (is_gate(peer))
            peer_send(peer, "ping\n");
        else if (now_usec - peer->accepted_usec > PEER_DEADLINE_USEC)
            peer_close(peer);
    }
    sd_event_source_set_enabled(server->io, SD_EVENT_ON);
    if (!LIST_EMPTY(&server->peers))
        timer_start(&server->ping, GATE_PING_USEC);
}

const char *local_server_plugin_state(const struct local_server *server)
{
    const struct peer *peer = (const struct peer *)server->hub->model.authority.plugin;
    if (peer)
        return peer->state;
    LIST_FOREACH(peer, &server->peers, link)
        if (peer->kind == PEER_PLUGIN)
            return "standby";
    return NULL;
}

static int take_lock(struct local_server *server, const char *path, struct error *err)
{
    CLEANUP(freep) char *copy = xstrdup(path);
    CLEANUP(freep) char *lock_path = xasprintf("%s.lock", path);
    if (file_make_directory(dirname(copy), 0755, err) < 0)
        return error_prefix(err, -EACCES, "the hub's user needs a directory for [hub] socket");
    server->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (server->lock_fd < 0)
        return error_set(err, -EACCES, "cannot open %s: %m; give the hub's user that directory",
                         lock_path);
    if (flock(server->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, -EBUSY, "another hub is serving %s; stop it first", path);
    return 0;
}

static int open_socket(struct local_server *server, struct error *err)
{
    const struct hub *hub = server->hub;
    const char *path = hub->settings.socket;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return config_error(hub->config, "hub", NULL, "socket", err,
                            "the socket's path has %zu bytes; shorten it to %zu", strlen(path),
                            sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    int r = take_lock(server, path, err);
    if (r < 0)
        return r;
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server->fd < 0 || bind(server->fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(path, 0600) < 0 || listen(server->fd, 4096) < 0 ||
        sd_event_add_io(hub->loop, &server->io, server->fd, EPOLLIN, on_connection, server) < 0)
        return error_set(err, -EIO, "cannot listen on %s: %m; check [hub] socket", path);
    return 0;
}

int local_server_new(struct hub *hub, struct local_server **ret, struct error *err)
{
    struct local_server *server = NEW(struct local_server);
    *server = (struct local_server){.hub = hub, .fd = -1, .lock_fd = -1};
    timer_init(&server->ping, hub->loop, on_ping, server);
    int r = open_socket(server, err);
    if (r < 0)
        local_server_free(server);
    else
        *ret = server;
    return r;
}

void local_server_free(struct local_server *server)
{
    if (!server)
        return;
    for (struct peer *peer = LIST_FIRST(&server->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        peer_free(peer);
    }
    if (server->io)
        unlink(server->hub->settings.socket);
    source_close(&server->io);
    timer_done(&server->ping);
    closep(&server->fd);
    closep(&server->lock_fd);
    free(server);
}
