#include "providers/gce/check.h"

#include "providers/gce/api.h"

DEFINE_CLEANUP(struct gce_api *, gce_api_free)

struct answer {
    bool came;
    struct gce_fault fault;
};

static void on_answer(const struct gce_fault *fault, UNUSED json_t *body, void *arg)
{
    *(struct answer *)arg = (struct answer){true, *fault};
}

static const char *try_reading(sd_event *loop, struct gce_api *api, const char *path,
                               struct answer *answer)
{
    *answer = (struct answer){.fault = {.kind = POWER_ERROR, .reason = "the event loop failed"}};
    gce_api_call(api, "GET", path, NULL, on_answer, answer);
    while (!answer->came && sd_event_run(loop, UINT64_MAX) >= 0)
        continue;
    return answer->fault.kind == POWER_OK ? NULL : answer->fault.reason;
}

int gce_check(struct config *config, gce_check_fn *each, void *arg, struct error *err)
{
    CLEANUP(gce_config_done) struct gce_config gce;
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    int r = gce_config_read(config, &gce, err);
    if (r < 0 || (r = loop_new(&loop, err)) < 0)
        return r;
    CLEANUP(http_client_freep) struct http_client *http = http_client_new(loop);
    CLEANUP(gce_api_freep) struct gce_api *api = gce_api_new(loop, http, &gce);

    struct answer answer;
    for (size_t i = 0; i < gce.projects.count; i++) {
        const char *project = gce.projects.items[i];
        CLEANUP(freep)
        char *path = xasprintf("projects/%s/aggregated/instances?maxResults=1", project);
        const char *failure = try_reading(loop, api, path, &answer);
        bool has_token = gce_api_has_token(api);
        if (i == 0 || !has_token)
            each(&(struct gce_check){GCE_CHECK_TOKEN, gce.metadata_url, has_token ? NULL : failure},
                 arg);
        if (!has_token)
            return 0;
        each(&(struct gce_check){GCE_CHECK_LIST, project, failure}, arg);
    }
    const struct gce_nodeset *set;
    MAP_FOREACH(set, &gce.sets) {
        const char *failure = try_reading(loop, api, set->template_path, &answer);
        each(&(struct gce_check){GCE_CHECK_TEMPLATE, set->base.name, failure}, arg);
    }
    return 0;
}
