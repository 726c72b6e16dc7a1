/* Many agents that boot evenly over a span of time, each with its own connection, boot key and
 * signed events. Prints what they saw as JSON.
 *
 * It speaks HTTP by itself: libcurl would share connections between agents, and take the processor
 * from the hub that is being measured. */
#include <arpa/inet.h>
#include <sys/resource.h>

#include "base/json.h"
#include "base/text.h"
#include "io/loop.h"
#include "proto/wire.h"

#define AGENTS_LIMIT 100000
#define REPLY_LIMIT 2048
#define REQUEST_TIMEOUT_USEC (10 * USEC_PER_SEC)
#define FAILURES_LIMIT 8
#define UPTIME_AT_START_USEC (20 * USEC_PER_SEC)

/* What an agent sends after it has registered: one request for each row. */
static const char *const batches[][4] = {
    {"agent_start", "identity"},
    {"check", "checks_passed", "ready"},
    {"systemd"},
};

enum step { CHALLENGE, REGISTER, EVENTS };

struct agent {
    char name[NAME_LIMIT + 1], boot[KEY_HEX_SIZE], signature[KEY_HEX_SIZE];
    struct key key;
    char *challenge;
    unsigned step, batch, failures;
    int64_t began_usec, due_usec; /* due_usec: when this batch was first ready to go */
    int64_t acked, last_seq;
    struct timer timer;
    int fd;
    char *reply;
    size_t reply_size;
};

static struct {
    sd_event *loop;
    struct sockaddr_in hub;
    struct key secret;
    size_t unfinished, given_up, retries, acked;
    int64_t *waits_usec;
    size_t wait_count;
    json_t *refusals;
    /* sd-event polls every ready socket for each one that it serves, which thousands cannot afford.
     */
    int sockets;
} run;

static void disconnect(struct agent *agent)
{
    closep(&agent->fd);
    free(TAKE(agent->reply));
}

static void finish(struct agent *agent)
{
    disconnect(agent);
    timer_done(&agent->timer);
    free(TAKE(agent->challenge));
    if (!--run.unfinished)
        sd_event_exit(run.loop, 0);
}

static void fail(struct agent *agent, const char *why)
{
    json_object_set_new(run.refusals, why,
                        json_integer(json_get_integer(run.refusals, why, 0) + 1));
    disconnect(agent);
    if (agent->failures == FAILURES_LIMIT) {
        run.given_up++;
        finish(agent);
        return;
    }
    run.retries++;
    if (agent->step == REGISTER || streq(why, "unregistered"))
        agent->step = CHALLENGE;
    timer_start(&agent->timer,
                backoff_usec(agent->failures++, 100 * USEC_PER_MSEC, 2 * USEC_PER_SEC));
}

static json_t *make_events(struct agent *agent, json_int_t uptime_usec)
{
    json_t *events = json_array();
    agent->last_seq = agent->acked;
    for (const char *const *type = batches[agent->batch]; *type; type++)
        json_array_append_new(events, json_pack("{s:I, s:s, s:I, s:{s:s, s:s, s:b}}", "seq",
                                                (json_int_t)++agent->last_seq, "type", *type,
                                                "uptime_usec", uptime_usec, "data", "name",
                                                "scratch", "provider", "static", "passed", true));
    return events;
}

static char *make_request(struct agent *agent)
{
    static const char *const paths[] = {WIRE_PATH_CHALLENGE, WIRE_PATH_REGISTER, WIRE_PATH_EVENTS};
    json_int_t uptime_usec = clock_monotonic_usec() - agent->began_usec + UPTIME_AT_START_USEC;
    JSON_AUTO json_t *message =
        agent->step == CHALLENGE
            ? json_object()
            : json_pack("{s:s, s:s, s:I, s:I}", "node", agent->name, "boot", agent->boot,
                        "uptime_usec", uptime_usec, "wall_usec", (json_int_t)clock_wall_usec());
    json_object_set_new(message, "version", json_integer(WIRE_VERSION));
    if (agent->step == REGISTER) {
        wire_boot_key(&run.secret, agent->name, agent->boot, agent->challenge, &agent->key);
        json_object_set_new(message, "challenge", json_string(agent->challenge));
        json_object_set_new(message, "identity", json_pack("{s:s}", "provider", "static"));
    } else if (agent->step == EVENTS) {
        json_object_set_new(message, "events", make_events(agent, uptime_usec));
    }
    CLEANUP(freep) char *body = json_to_line(message);
    wire_sign_request(&agent->key, paths[agent->step], body, agent->signature);
    return xasprintf("POST %s HTTP/1.1\r\nHost: hub\r\nContent-Type: application/json\r\n"
                     "Content-Length: %zu\r\n" WIRE_SIGNATURE_HEADER ": %s\r\n\r\n%s",
                     paths[agent->step], strlen(body), agent->signature, body);
}

/* A request is small enough for an empty socket buffer. */
static void send_request(struct agent *agent)
{
    CLEANUP(freep) char *request = make_request(agent);
    ssize_t size = (ssize_t)strlen(request);
    agent->reply_size = 0;
    timer_start(&agent->timer, REQUEST_TIMEOUT_USEC);
    if (send(agent->fd, request, size, MSG_NOSIGNAL) != size)
        fail(agent, "no connection");
    else
        epoll_ctl(run.sockets, EPOLL_CTL_MOD, agent->fd,
                  &(struct epoll_event){EPOLLIN, {.ptr = agent}});
}

static const char *header(const struct agent *agent, const char *name)
{
    const char *found = strcasestr(agent->reply, name);
    return found ? found + strlen(name) : "";
}

static bool is_signed(const struct agent *agent, const char *body)
{
    char expected[KEY_HEX_SIZE];
    wire_sign_reply(&agent->key, agent->signature, body, expected);
    return after_prefix(header(agent, WIRE_SIGNATURE_HEADER ": "), expected);
}

static void on_acknowledged(struct agent *agent)
{
    int64_t now_usec = clock_monotonic_usec();
    run.waits_usec[run.wait_count++] = now_usec - agent->due_usec;
    run.acked += agent->last_seq - agent->acked;
    agent->acked = agent->last_seq;
    agent->due_usec = now_usec;
    if (++agent->batch == ARRAY_LEN(batches))
        finish(agent);
    else
        send_request(agent);
}

static void on_reply(struct agent *agent, const char *body)
{
    JSON_AUTO json_t *reply = json_loads(body, 0, NULL);
    const char *challenge = json_get_string(reply, "challenge");
    if (!after_prefix(agent->reply, "HTTP/1.1 200")) {
        fail(agent, json_get_string(reply, "error") ?: "no JSON");
    } else if (agent->step == CHALLENGE ? !challenge : !is_signed(agent, body)) {
        fail(agent, "bad reply");
    } else if (agent->step != EVENTS) {
        replace_string(&agent->challenge, challenge);
        agent->step++;
        send_request(agent);
    } else if (json_get_integer(reply, "acked", 0) != agent->last_seq) {
        fail(agent, "not acknowledged");
    } else {
        on_acknowledged(agent);
    }
}

static void on_socket(struct agent *agent, uint32_t events)
{
    if (events & EPOLLOUT) {
        send_request(agent);
        return;
    }
    ssize_t size =
        read(agent->fd, agent->reply + agent->reply_size, REPLY_LIMIT - agent->reply_size);
    if (size <= 0) {
        fail(agent, "connection closed");
        return;
    }
    agent->reply_size += size;
    agent->reply[agent->reply_size] = '\0';
    const char *gap = strstr(agent->reply, "\r\n\r\n");
    if (gap && strlen(gap + 4) >= strtoul(header(agent, "Content-Length: "), NULL, 10))
        on_reply(agent, gap + 4);
}

static int on_sockets(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events,
                      UNUSED void *arg)
{
    struct epoll_event ready[16];
    int count = epoll_wait(fd, ready, ARRAY_LEN(ready), 0);
    for (int i = 0; i < count; i++)
        on_socket(ready[i].data.ptr, ready[i].events);
    return 0;
}

static void on_timer(void *arg)
{
    struct agent *agent = arg;
    if (agent->fd >= 0) {
        fail(agent, "timeout");
        return;
    }
    agent->reply = xcalloc(REPLY_LIMIT + 1, 1);
    agent->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    timer_start(&agent->timer, REQUEST_TIMEOUT_USEC);
    if (agent->fd < 0 ||
        (connect(agent->fd, (struct sockaddr *)&run.hub, sizeof run.hub) < 0 &&
         errno != EINPROGRESS) ||
        epoll_ctl(run.sockets, EPOLL_CTL_ADD, agent->fd,
                  &(struct epoll_event){EPOLLOUT, {.ptr = agent}}) < 0)
        fail(agent, "no connection");
}

/* The first batch is timed from when the agent was due to start, so that its wait includes the
 * registration, and any lateness of this program. */
static void plan(struct agent *agent, const char *prefix, size_t number, int64_t at_usec)
{
    struct key random;
    key_random(&random);
    hex_encode(random.bytes, WIRE_BOOT_ID_LENGTH / 2, agent->boot);
    snprintf(agent->name, sizeof agent->name, "%s%zu", prefix, number);
    agent->fd = -1;
    agent->began_usec = agent->due_usec = at_usec;
    timer_init(&agent->timer, run.loop, on_timer, agent);
    timer_start(&agent->timer, at_usec - clock_monotonic_usec());
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static double wait_percentile(size_t percent)
{
    size_t rank = (run.wait_count * percent + 99) / 100;
    return rank ? (double)run.waits_usec[rank - 1] / USEC_PER_SEC : 0;
}

static void print_results(int64_t took_usec)
{
    qsort(run.waits_usec, run.wait_count, sizeof(int64_t), compare);
    JSON_AUTO json_t *results = json_pack(
        "{s:I, s:I, s:I, s:o, s:f, s:f, s:f, s:f}", "acked", (json_int_t)run.acked, "given_up",
        (json_int_t)run.given_up, "retries", (json_int_t)run.retries, "refusals", run.refusals,
        "median", wait_percentile(50), "p99", wait_percentile(99), "longest", wait_percentile(100),
        "seconds", (double)took_usec / USEC_PER_SEC);
    json_dumpf(results, stdout, 0);
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct error err = {"usage: load HUB_IPV4 KEY_FILE NAME_PREFIX COUNT SPAN"};
    uint64_t count;
    int64_t span_usec;
    run.hub = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(WIRE_PORT)};
    if (argc != 6 || inet_pton(AF_INET, argv[1], &run.hub.sin_addr) != 1 ||
        !text_to_u64(argv[4], &count) || !count || count > AGENTS_LIMIT ||
        text_to_duration(argv[5], &span_usec, &err) < 0 ||
        key_load(argv[2], &run.secret, &err) < 0 || loop_new(&run.loop, &err) < 0) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    CLEANUP(freep) struct agent *agents = xcalloc(count, sizeof(struct agent));
    run.sockets = epoll_create1(EPOLL_CLOEXEC);
    sd_event_add_io(run.loop, NULL, run.sockets, EPOLLIN, on_sockets, NULL);
    run.waits_usec = xcalloc(count * ARRAY_LEN(batches), sizeof(int64_t));
    run.refusals = json_object();
    run.unfinished = count;
    int64_t first_usec = clock_monotonic_usec() + 200 * USEC_PER_MSEC;
    for (size_t i = 0; i < count; i++)
        plan(&agents[i], argv[3], i + 1, first_usec + span_usec / (int64_t)count * (int64_t)i);
    sd_event_loop(run.loop);
    print_results(clock_monotonic_usec() - first_usec);
    return run.given_up ? EXIT_FAILURE : EXIT_SUCCESS;
}
