#include "io/server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <sys/queue.h>

#if MHD_VERSION < 0x00097002
typedef int mhd_result;
#else
typedef enum MHD_Result mhd_result;
#endif

#define IDLE_TIMEOUT_SECONDS 15U
#define CONNECTION_MEMORY ((size_t)8192)
#define BODIES_LIMIT (32 << 20)
/* Room for new clients while those that were dropped are still being closed. */
#define SPARE_CONNECTIONS 64
#define FAIR_TURN_USEC (500 * USEC_PER_MSEC)

enum client_state {
    CLIENT_IDLE,
    CLIENT_READING,
    CLIENT_HANDLED,
    CLIENT_SUSPENDED,
    CLIENT_ANSWERED
};

struct client {
    struct server_request request; /* first, so that a request leads back to its client */
    struct server *server;
    struct MHD_Connection *connection;
    TAILQ_ENTRY(client) link;
    enum client_state state;
    bool dropped;
    int64_t since_usec; /* it connected, or last finished a request */
    char *body;
    struct MHD_Response *response;
    unsigned status;
};

struct server {
    struct server_spec spec;
    struct MHD_Daemon *daemon;
    sd_event_source *io;
    struct timer timer;
    TAILQ_HEAD(, client) clients; /* the one that last finished a request longest ago comes first */
    unsigned live_count;
    size_t bodies_size;
    bool resumed;
};

static void forget_body(struct client *client)
{
    client->server->bodies_size -= client->request.body_size;
    client->request.body_size = 0;
    free(TAKE(client->body));
}

static bool can_drop(const struct client *client)
{
    return !client->dropped && client->state <= CLIENT_READING;
}

static void drop(struct client *client)
{
    client->dropped = true;
    client->server->live_count--;
    forget_body(client);
    shutdown(
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        SHUT_RDWR);
}

static void shed_bodies(struct server *server)
{
    struct client *client;
    TAILQ_FOREACH(client, &server->clients, link)
        if (server->bodies_size > BODIES_LIMIT && client->body && can_drop(client))
            drop(client);
}

/* A client that has had no fair turn yet stays, and newcomers wait in the kernel's queue: under
 * overload, clients that pushed each other out would all start again and none would finish. */
static void shed_connections(struct server *server, int64_t run_began_usec)
{
    struct client *client;
    TAILQ_FOREACH(client, &server->clients, link) {
        if (server->live_count <= server->spec.max_connections ||
            client->since_usec > run_began_usec - FAIR_TURN_USEC)
            break;
        if (can_drop(client))
            drop(client);
    }
    if (server->live_count > server->spec.max_connections)
        timer_start_within(&server->timer, FAIR_TURN_USEC / 4);
}

static void run(void *arg)
{
    struct server *server = arg;
    server->resumed = false;
    /* Whatever a client had sent by this time is read by the run. */
    int64_t began_usec = clock_monotonic_usec();
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    if (server->resumed)
        timer_start(&server->timer, 0);
    else if (MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES)
        timer_start_within(&server->timer, (int64_t)MIN(milliseconds, 60000) * USEC_PER_MSEC);
    shed_connections(server, began_usec);
}

static int on_io(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                 void *server)
{
    run(server);
    return 0;
}

static void end_request(struct client *client)
{
    forget_body(client);
    if (client->response)
        MHD_destroy_response(TAKE(client->response));
    client->state = CLIENT_IDLE;
}

static void on_connection(void *arg, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct server *server = arg;
    struct client *client = *context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        server->live_count++;
        *context = client = NEW(struct client);
        client->server = server;
        client->since_usec = clock_monotonic_usec();
        client->connection = connection;
        TAILQ_INSERT_TAIL(&server->clients, client, link);
    } else if (client) {
        end_request(client);
        server->live_count -= !client->dropped;
        TAILQ_REMOVE(&server->clients, client, link);
        free(client);
    }
}

static void on_completed(void *arg, UNUSED struct MHD_Connection *connection, void **context,
                         UNUSED enum MHD_RequestTerminationCode code)
{
    struct server *server = arg;
    struct client *client = *context;
    if (!client)
        return;
    end_request(client);
    client->since_usec = clock_monotonic_usec();
    TAILQ_REMOVE(&server->clients, client, link);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
}

static void begin_request(struct client *client, const char *method, const char *path)
{
    client->state = CLIENT_READING;
    client->request = (struct server_request){.method = method, .path = path};
    const struct sockaddr *peer =
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    getnameinfo(
        peer, peer->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6),
        client->request.peer, sizeof client->request.peer, NULL, 0, NI_NUMERICHOST);
    uint64_t length;
    client->request.too_large =
        text_to_u64(server_header(&client->request, "Content-Length"), &length) &&
        length > client->server->spec.body_limit;
}

static bool add_to_body(struct client *client, const char *data, size_t size)
{
    struct server *server = client->server;
    size_t total = client->request.body_size + size;
    if (total > server->spec.body_limit)
        return false;
    client->body = xreallocarray(client->body, total + 1, 1);
    memcpy(client->body + client->request.body_size, data, size);
    client->body[total] = '\0';
    client->request.body_size = total;
    server->bodies_size += size;
    if (server->bodies_size > BODIES_LIMIT)
        shed_bodies(server);
    return true;
}

static mhd_result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                             const char *method, UNUSED const char *version, const char *data,
                             size_t *size, void **context)
{
    struct server *server = arg;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (client->dropped)
        return MHD_NO;
    if (!*context) {
        *context = client;
        begin_request(client, method, path);
        if (!client->request.too_large)
            return MHD_YES;
    } else if (*size) {
        bool fits = add_to_body(client, data, *size);
        *size = 0;
        return fits ? MHD_YES : MHD_NO;
    }
    if (client->state == CLIENT_READING) {
        client->state = CLIENT_HANDLED;
        client->request.body = client->body ? client->body : "";
        server->spec.handle(&client->request, server->spec.arg);
    }
    if (client->state == CLIENT_ANSWERED)
        return client->response ? MHD_queue_response(connection, client->status, client->response)
                                : MHD_NO;
    client->state = CLIENT_SUSPENDED;
    MHD_suspend_connection(connection);
    return MHD_YES;
}

const char *server_header(const struct server_request *request, const char *name)
{
    return MHD_lookup_connection_value(((const struct client *)request)->connection,
                                       MHD_HEADER_KIND, name);
}

static void mark_answered(struct client *client)
{
    bool suspended = client->state == CLIENT_SUSPENDED;
    client->state = CLIENT_ANSWERED;
    if (!suspended)
        return;
    MHD_resume_connection(client->connection);
    client->server->resumed = true;
    timer_start(&client->server->timer, 0);
}

void server_respond(struct server_request *request, const struct server_reply *reply)
{
    struct client *client = (struct client *)request;
    client->status = reply->status;
    client->response = must(MHD_create_response_from_buffer(
        strlen(reply->body), (void *)reply->body, MHD_RESPMEM_MUST_COPY));
    MHD_add_response_header(client->response, "Content-Type", reply->content_type);
    if (reply->header_name)
        MHD_add_response_header(client->response, reply->header_name, reply->header_value);
    mark_answered(client);
}

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static int open_listener(const struct address *address, struct error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    int r =
        getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (r)
        return error_set(err, -EADDRNOTAVAIL, "cannot resolve %s: %s; give an address of this host",
                         address->host, gai_strerror(r));
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, 16384) == 0)
        return fd;
    r = error_set(err, -EADDRNOTAVAIL,
                  "cannot listen on %s port %s: %m; give a free port on an address of this host",
                  address->host, port);
    closep(&fd);
    return r;
}

int server_new(sd_event *loop, const struct server_spec *spec, struct server **ret,
               struct error *err)
{
    int fd = open_listener(spec->listen, err);
    if (fd < 0)
        return fd;
    struct server *server = NEW(struct server);
    server->spec = *spec;
    TAILQ_INIT(&server->clients);
    timer_init(&server->timer, loop, run, server);
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
                         server, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                         spec->max_connections + SPARE_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                         IDLE_TIMEOUT_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                         CONNECTION_MEMORY, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                         MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_END);
    const union MHD_DaemonInfo *info =
        server->daemon ? MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
    if (!info || sd_event_add_io(loop, &server->io, info->epoll_fd, EPOLLIN, on_io, server) < 0) {
        server_free(server);
        return error_set(err, -EIO, "cannot start the HTTP server; check the limit on open files");
    }
    timer_start(&server->timer, 0);
    *ret = server;
    return 0;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    source_close(&server->io);
    /* libmicrohttpd aborts if it is stopped with a connection suspended. */
    struct client *client;
    TAILQ_FOREACH(client, &server->clients, link) {
        client->dropped = true;
        mark_answered(client);
    }
    if (server->daemon) {
        MHD_run(server->daemon);
        MHD_stop_daemon(server->daemon);
    }
    timer_done(&server->timer);
    free(server);
}
