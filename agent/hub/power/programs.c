#include "hub/power/programs.h"

#include "api/power.h"
#include "base/hostlist.h"
#include "hub/power/events.h"
#include "io/log.h"

/* The latest call about a node. */
struct call {
    char *node;
    int64_t at_usec;
    char *failure;       /* of a resume, until a fresh look shows whether the node still waits */
    int64_t failed_usec; /* monotonic */
};

struct programs {
    struct hub *hub;
    struct map calls;
    char *problems[POWER_RESUME_FAIL + 1]; /* the latest failure of each program, for status */
    int64_t problem_usec[POWER_RESUME_FAIL + 1];
};

static void call_free(void *pointer)
{
    struct call *call = pointer;
    free(call->node);
    free(call->failure);
    free(call);
}

static int programs_create(struct hub *hub, void **ret, struct error *err)
{
    struct power_config config;
    int r = power_config_read(hub->config, &config, err);
    if (r < 0 || !strcaseeq(config.provider, "exec"))
        return r;
    struct programs *programs = NEW(struct programs);
    programs->hub = hub;
    *ret = programs;
    return 0;
}

static void programs_destroy(void *self)
{
    struct programs *programs = self;
    map_done(&programs->calls, call_free);
    for (size_t i = 0; i < ARRAY_LEN(programs->problems); i++)
        free(programs->problems[i]);
    free(programs);
}

static void hear_node(struct programs *programs, const struct power_request *request,
                      const char *node)
{
    struct call *call = map_get(&programs->calls, node);
    if (!call) {
        call = NEW(struct call);
        call->node = xstrdup(node);
        map_put(&programs->calls, node, call);
    }
    /* A hub that hung reads old news late. A time in the future means that the clock was set back.
     */
    int64_t now = clock_wall_usec();
    if (request->at_usec < call->at_usec && call->at_usec <= now)
        return;
    if (request->at_usec != call->at_usec) {
        call->at_usec = request->at_usec;
        replace_string(&call->failure, NULL);
        if (request->failure || now - request->at_usec < POWER_FRESH_USEC) {
            struct event event = power_call_event(request->verb, node, request->at_usec);
            hub_emit(programs->hub, &event);
        }
    }
    if (request->failure && request->verb == POWER_RESUME) {
        replace_string(&call->failure, request->failure);
        call->failed_usec = clock_monotonic_usec();
    }
}

static int programs_command(void *self, const char *name, const json_t *json, UNUSED json_t *reply,
                            struct error *err)
{
    struct programs *programs = self;
    if (!streq(name, POWER_PROGRAM_COMMAND))
        return 0;
    CLEANUP(power_request_done) struct power_request request = {0};
    int r = power_request_decode(json, &request, err);
    if (r < 0)
        return r;
    STRV_FOREACH(node, &request.nodes)
        hear_node(programs, &request, node);
    if (request.failure) {
        CLEANUP(freep) char *nodes = hostlist_format(&request.nodes);
        char **problem = &programs->problems[request.verb];
        free(*problem);
        *problem =
            xasprintf("the %s program failed for %.200s at %s: %s", power_verb_names[request.verb],
                      nodes, FORMAT_TIME(clock_wall_usec()), request.failure);
        programs->problem_usec[request.verb] = clock_monotonic_usec();
        log_warning("%s", *problem);
        hub_poll(programs->hub, POLL_NODES);
    }
    return 1;
}

/* One exit status covers all the nodes of a call: those that came up regardless are left alone. */
static void programs_nodes_seen(void *self, UNUSED enum poll_kind kind)
{
    struct programs *programs = self;
    struct call *call;
    MAP_FOREACH(call, &programs->calls) {
        if (!call->failure || call->failed_usec > programs->hub->model.polls[POLL_NODES].asked_usec)
            continue;
        CLEANUP(freep) char *failure = TAKE(call->failure);
        const struct node *node = node_find(&programs->hub->model, call->node);
        if (node && node->power == NODE_BOOTING)
            hub_emit(programs->hub,
                     &(struct event){.kind = EVENT_POWER_FAILED,
                                     .node = call->node,
                                     .data = power_failure_data("program", failure, true)});
    }
}

static void programs_status(void *self, json_t *status)
{
    const struct programs *programs = self;
    for (size_t i = 0; i < ARRAY_LEN(programs->problems); i++)
        if (programs->problems[i] &&
            clock_monotonic_usec() - programs->problem_usec[i] < 10 * USEC_PER_MINUTE)
            power_status_add(status, "problems", json_text(programs->problems[i], 2048));
}

const struct hub_module power_programs_module = {
    .create = programs_create,
    .destroy = programs_destroy,
    .command = programs_command,
    .polled = programs_nodes_seen,
    .status = programs_status,
};
