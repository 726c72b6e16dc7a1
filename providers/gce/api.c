#include "providers/gce/api.h"

#include <sys/queue.h>

#define TOKEN_PATH "/computeMetadata/v1/instance/service-accounts/default/token"
#define TOKEN_LIMIT 8192
/* The metadata server hands out the same token until five minutes are left. */
#define TOKEN_MARGIN_USEC (4 * USEC_PER_MINUTE)
#define REPLY_LIMIT (32 << 20)
#define CALL_TIMEOUT_USEC (30 * USEC_PER_SEC)
#define WAIT_TIMEOUT_USEC (150 * USEC_PER_SEC) /* operations.wait may take two minutes */
#define BURST 4

struct call {
    TAILQ_ENTRY(call) link;
    struct gce_api *api;
    const char *method;
    char *url, *body;
    bool waits, reads, repeated;
    unsigned token_serial;
    struct http_call *http;
    gce_api_fn *done;
    void *arg;
};
TAILQ_HEAD(calls, call);

struct lane {
    struct calls queue;
    int64_t due_usec; /* when the lane would be idle again at the steady rate */
};

struct gce_api {
    struct http_client *http;
    const struct gce_config *config;
    struct timer timer;
    struct lane lanes[2]; /* writes, reads */
    struct calls running;
    char *authorization;
    unsigned token_serial;
    int64_t renew_usec;
    struct http_call *token_call;
};

static void call_free(struct call *call)
{
    http_cancel(call->http);
    free(call->url);
    free(call->body);
    free(call);
}

static void enqueue(struct call *call)
{
    TAILQ_INSERT_TAIL(&call->api->lanes[call->reads].queue, call, link);
    timer_start(&call->api->timer, 0);
}

static void on_reply(const struct http_response *response, void *arg)
{
    struct call *call = arg;
    struct gce_api *api = call->api;
    call->http = NULL;
    TAILQ_REMOVE(&api->running, call, link);
    if (response->status == 401 && !call->repeated) {
        if (call->token_serial == api->token_serial)
            api->renew_usec = 0;
        call->repeated = true;
        enqueue(call);
        return;
    }

    JSON_AUTO json_t *body = NULL;
    json_parse_object(response->body, response->body_size, 32, &body, NULL);
    struct gce_fault fault = {0};
    if (response->failure) {
        fault.kind = POWER_UNSURE;
        snprintf(fault.reason, sizeof fault.reason, "no answer from the Compute API: %s",
                 response->failure);
    } else if (response->status != 200 || !body) {
        gce_fault_of_reply(response->status, body, &fault);
    }
    if (response->status == 401) /* the metadata server may have a better token soon */
        fault.kind = POWER_THROTTLED;
    call->done(&fault, fault.kind == POWER_OK ? body : NULL, call->arg);
    call_free(call);
}

static void start(struct gce_api *api, struct call *call)
{
    const char *const headers[] = {api->authorization, "Content-Type: application/json", NULL};
    call->token_serial = api->token_serial;
    TAILQ_INSERT_TAIL(&api->running, call, link);
    call->http = http_start(api->http,
                            &(struct http_request){
                                .method = call->method,
                                .url = call->url,
                                .headers = headers,
                                .body = call->body,
                                .timeout_usec = call->waits ? WAIT_TIMEOUT_USEC : CALL_TIMEOUT_USEC,
                                .connect_timeout_usec = 5 * USEC_PER_SEC,
                                .body_limit = REPLY_LIMIT,
                                .use_proxy = true,
                            },
                            on_reply, call);
}

static void fail_queued(struct gce_api *api, const struct gce_fault *fault)
{
    struct calls failed = TAILQ_HEAD_INITIALIZER(failed);
    for (size_t i = 0; i < ARRAY_LEN(api->lanes); i++)
        TAILQ_CONCAT(&failed, &api->lanes[i].queue, link);
    for (struct call *call; (call = TAILQ_FIRST(&failed));) {
        TAILQ_REMOVE(&failed, call, link);
        call->done(fault, NULL, call->arg);
        call_free(call);
    }
}

/* It goes into a header, so it must be one visible word. */
static bool is_token(const char *token)
{
    for (const char *at = token; at && *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return !is_empty(token);
}

static void on_token(const struct http_response *response, void *arg)
{
    struct gce_api *api = arg;
    api->token_call = NULL;
    free(TAKE(api->authorization));
    JSON_AUTO json_t *body = NULL;
    json_parse_object(response->body, response->body_size, 4, &body, NULL);
    const char *token = json_get_string(body, "access_token");
    if (response->status == 200 && is_token(token)) {
        int64_t seconds = MIN(MAX(json_get_integer(body, "expires_in", 0), 0), 86400);
        api->authorization = xasprintf("Authorization: Bearer %s", token);
        api->token_serial++;
        api->renew_usec = clock_monotonic_usec() +
                          MAX(seconds * USEC_PER_SEC - TOKEN_MARGIN_USEC, 5 * USEC_PER_SEC);
        timer_start(&api->timer, 0);
        return;
    }
    bool lasting = response->status == 403 || response->status == 404;
    struct gce_fault fault = {.kind = lasting ? POWER_ERROR : POWER_THROTTLED};
    char status[32];
    snprintf(status, sizeof status, "HTTP %ld", response->status);
    snprintf(fault.reason, sizeof fault.reason,
             "no access token from the metadata server at %.100s (%.200s); the hub must run on a "
             "GCE VM that has a service account",
             api->config->metadata_url, response->failure ? response->failure : status);
    fail_queued(api, &fault);
}

static void fetch_token(struct gce_api *api)
{
    static const char *const headers[] = {"Metadata-Flavor: Google", NULL};
    const char *base = api->config->metadata_url;
    CLEANUP(freep)
    char *url = xasprintf("%.*s" TOKEN_PATH, (int)strlen(base) - !*basename(base), base);
    api->token_call = http_start(api->http,
                                 &(struct http_request){.url = url,
                                                        .headers = headers,
                                                        .timeout_usec = 10 * USEC_PER_SEC,
                                                        .body_limit = TOKEN_LIMIT},
                                 on_token, api);
}

static void advance(void *arg)
{
    struct gce_api *api = arg;
    int64_t now = clock_monotonic_usec();
    int64_t step = USEC_PER_SEC / api->config->settings.requests_per_second;
    for (struct lane *lane = api->lanes; lane < api->lanes + ARRAY_LEN(api->lanes); lane++) {
        for (struct call *call; !api->token_call && (call = TAILQ_FIRST(&lane->queue));) {
            int64_t pause = lane->due_usec - (BURST - 1) * step - now;
            if (!api->authorization || now >= api->renew_usec) {
                fetch_token(api);
            } else if (pause > 0) {
                timer_start_within(&api->timer, pause);
                break;
            } else {
                lane->due_usec = MAX(lane->due_usec, now) + step;
                TAILQ_REMOVE(&lane->queue, call, link);
                start(api, call);
            }
        }
    }
}

char *gce_api_url(const struct gce_config *config, const char *path)
{
    const char *base = config->settings.api_url;
    return xasprintf("%s%s%s", base, *basename(base) ? "/" : "", path);
}

void gce_api_call(struct gce_api *api, const char *method, const char *path, const json_t *body,
                  gce_api_fn *done, void *arg)
{
    bool waits =
        streq(method, "POST") && strstr(path, "/operations/") && streq(basename(path), "wait");
    struct call *call = NEW(struct call);
    *call = (struct call){
        .api = api,
        .method = method,
        .url = gce_api_url(api->config, path),
        .body = body ? json_to_line(body) : NULL,
        .waits = waits,
        .reads = waits || streq(method, "GET"),
        .done = done,
        .arg = arg,
    };
    enqueue(call);
}

bool gce_api_has_token(const struct gce_api *api)
{
    return api->authorization;
}

struct gce_api *gce_api_new(sd_event *loop, struct http_client *http,
                            const struct gce_config *config)
{
    struct gce_api *api = NEW(struct gce_api);
    api->http = http;
    api->config = config;
    timer_init(&api->timer, loop, advance, api);
    TAILQ_INIT(&api->running);
    for (size_t i = 0; i < ARRAY_LEN(api->lanes); i++)
        TAILQ_INIT(&api->lanes[i].queue);
    return api;
}

void gce_api_free(struct gce_api *api)
{
    if (!api)
        return;
    for (size_t i = 0; i < ARRAY_LEN(api->lanes); i++)
        TAILQ_CONCAT(&api->running, &api->lanes[i].queue, link);
    for (struct call *call = TAILQ_FIRST(&api->running), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        call_free(call);
    }
    http_cancel(api->token_call);
    timer_done(&api->timer);
    free(api->authorization);
    free(api);
}
