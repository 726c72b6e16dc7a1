/* Checks signed identities, and keeps Google's keys for that. */
#include "providers/gce/jwt.h"
#include "providers/gce/task.h"

#define KEYS_AGE_USEC USEC_PER_HOUR
/* Anyone can name an unknown key, so that may cause a fetch only this often. */
#define REFETCH_USEC (2 * USEC_PER_SEC)

/* With may_wait, an unknown key leaves the task as it is. */
static bool conclude(struct gce_task *task, bool may_wait, enum power_fault without_key)
{
    struct error err;
    struct vm_info vm;
    int r =
        gce_jwt_verify(task->token, task->gce->keys, task->audience, clock_wall_usec(), &vm, &err);
    if (r == -ENOKEY && may_wait)
        return false;
    struct gce_fault fault = {0};
    if (r >= 0) {
        task->each(&vm, task->arg);
    } else {
        fault.kind = r == -ENOKEY ? without_key : POWER_ERROR;
        snprintf(
            fault.reason, sizeof fault.reason, "%.500s",
            fault.kind == POWER_UNSURE
                ? "the key that signed the token could not be read from [gce] certs_url just now"
                : err.text);
    }
    gce_task_end(task, &fault);
    return true;
}

static void on_keys(const struct http_response *response, void *arg)
{
    struct gce *gce = arg;
    gce->keys_call = NULL;
    gce->keys_tried_usec = clock_monotonic_usec();
    JSON_AUTO json_t *keys = NULL;
    json_parse_object(response->body, response->body_size, 8, &keys, NULL);
    bool good = response->status == 200 && json_is_array(json_object_get(keys, "keys"));
    if (good) {
        json_decref(gce->keys);
        gce->keys = TAKE(keys);
        gce->keys_usec = gce->keys_tried_usec;
    }
    for (struct gce_task *task = LIST_FIRST(&gce->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, link);
        if (task->token)
            conclude(task, false, good ? POWER_ERROR : POWER_UNSURE);
    }
}

void gce_verify(void *self, const char *token, const char *audience, power_vm_fn *each,
                power_done_fn *done, void *arg)
{
    struct gce *gce = self;
    struct gce_task *task = gce_task_new(gce, each, done, arg);
    task->token = xstrdup(token);
    task->audience = xstrdup(audience);
    int64_t now = clock_monotonic_usec();
    bool may_fetch = !gce->keys_tried_usec || now - gce->keys_tried_usec >= REFETCH_USEC;
    if (now - gce->keys_usec >= KEYS_AGE_USEC) /* Google may have withdrawn some */
        json_decref(TAKE(gce->keys));
    if (conclude(task, may_fetch, POWER_UNSURE))
        return;
    if (!gce->keys_call)
        gce->keys_call = http_start(gce->http,
                                    &(struct http_request){.url = gce->config.settings.certs_url,
                                                           .timeout_usec = 5 * USEC_PER_SEC,
                                                           .body_limit = 256 * 1024,
                                                           .use_proxy = true},
                                    on_keys, gce);
}
