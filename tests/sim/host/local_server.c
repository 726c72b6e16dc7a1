/* In place of hub/control/local_server.c: carries gates' lines and commands, in order. */
#include "hub/control/local_server.h"

#include "hub/control/commands.h"
#include "tests/sim/host/host.h"
#include "tests/sim/promises/promises.h"

#define TRANSIT_TIME 200

struct local_server {
    struct host *host;
};

struct link {
    struct connection connection; /* first, since the gate has only this */
    struct gate gate;
    bool is_plugin;
};

struct line {
    struct link *link;
    char *text;
};

struct command_call {
    struct host *host;
    const char *json;
};

int local_server_new(UNUSED struct hub *hub, struct local_server **ret, UNUSED struct error *err)
{
    struct host *host = host_running();
    *ret = host->local_server = RUN_NEW(struct local_server, host);
    return 0;
}

void local_server_free(struct local_server *server)
{
    if (server)
        server->host->local_server = NULL;
}

const char *local_server_plugin_state(UNUSED const struct local_server *server)
{
    return NULL;
}

static void hand_to_gate(void *arg)
{
    const struct line *line = arg;
    struct connection *connection = &line->link->connection;
    if (!connection->closed)
        connection->receive(connection, line->text);
}

static void send_order(struct gate *gate, const char *verb, const char *job, unsigned attempt)
{
    struct link *link = (struct link *)((char *)gate - offsetof(struct link, gate));
    struct host *host = link->connection.host;
    if (!host->process.alive)
        return;
    char *text = run_printf("%s %s %u", verb, job, attempt);
    trace(host->hub_name, "TELLS the gate: %s", text);
    if (streq(verb, "release"))
        promises_hub_releases(host, ctld_job_named(job), attempt);
    after(TRANSIT_TIME, hand_to_gate, RUN_NEW(struct line, link, text));
}

struct connection *connection_open(struct host *host,
                                   void (*receive)(struct connection *, const char *line))
{
    if (!host->process.alive)
        return NULL;
    struct link *link = RUN_NEW(
        struct link, .connection = {.host = host, .life = host->process.life, .receive = receive},
        .gate.order = send_order);
    return &link->connection;
}

bool connection_is_open(const struct connection *connection)
{
    return connection && !connection->closed && connection->life == connection->host->process.life;
}

static void hand_to_hub(void *arg)
{
    const struct line *line = arg;
    struct link *link = line->link;
    struct hub *hub = link->connection.host->hub;
    struct gate_line parsed;
    if (!line->text)
        hub_gate_closed(hub, &link->gate);
    else if (!gate_line_parse(line->text, &parsed))
        promise_broken(1, "the hub refuses a sound line from a gate");
    else if (parsed.kind == GATE_LINE_HELLO)
        link->is_plugin = parsed.plugin;
    else
        hub_gate_line(hub, &link->gate, link->is_plugin, &parsed);
}

static void send_to_hub(struct connection *connection, char *text)
{
    if (connection_is_open(connection))
        after_in(&connection->host->process, TRANSIT_TIME, hand_to_hub,
                 RUN_NEW(struct line, (struct link *)connection, text));
}

void connection_send(struct connection *connection, const char *line)
{
    send_to_hub(connection, run_printf("%s", line));
}

void connection_close(struct connection *connection)
{
    send_to_hub(connection, NULL);
    if (connection)
        connection->closed = true;
}

static json_t *run_command(struct host *host, const char *json)
{
    JSON_AUTO json_t *request = json_loads(json, 0, NULL);
    json_t *reply = json_object();
    struct error err;
    if (hub_command(host->hub, request, reply, &err) < 0)
        promise_broken(1, "the hub refuses a sound command: %s", err.text);
    return reply;
}

static void on_command(void *arg)
{
    const struct command_call *call = arg;
    trace(call->host->hub_name, "gets %s", call->json);
    json_decref(run_command(call->host, call->json));
}

bool local_server_command(struct host *host, const char *json)
{
    after_in(&host->process, TRANSIT_TIME, on_command, RUN_NEW(struct command_call, host, json));
    return process_responds(&host->process);
}

json_t *host_hub_status(struct host *host)
{
    running_process = &host->process;
    json_t *status = run_command(host, "{\"version\":1,\"command\":\"status\"}");
    running_process = NULL;
    return status;
}
