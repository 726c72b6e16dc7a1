#include "node/reporter.h"

#include "core/log.h"
#include "core/wire.h"

#define SOON_USEC (250 * USEC_PER_MSEC)
#define FIRST_PROOF_RETRY_USEC (100 * USEC_PER_MSEC)
#define LONGEST_KEY_RETRY_USEC (2 * USEC_PER_SEC)
#define LONGEST_TOKEN_RETRY_USEC USEC_PER_MINUTE
#define TOKEN_TIMEOUT_USEC (30 * USEC_PER_SEC)

struct reporter {
    const struct node_settings *settings;
    struct metadata *metadata;
    struct uplink_context context;
    struct uplink *uplinks[HUBS_LIMIT];
    size_t count;
    char *node;

    struct key cluster_key;
    char *token;
    struct fetch *token_fetch;
    struct timer proof_timer;
    unsigned proof_failures;
    bool lacks_proof; /* and has said so */

    void (*heard)(const struct resources *expected, void *arg);
    void (*flushed)(void *arg);
    void *arg;
};

static void wake_all(struct reporter *reporter, int64_t delay_usec)
{
    for (size_t i = 0; i < reporter->count; i++)
        uplink_wake(reporter->uplinks[i], delay_usec);
}

static void on_exchanged(const struct resources *expected, void *arg)
{
    struct reporter *reporter = arg;
    int64_t last_seq = spool_last_seq(reporter->context.spool), least = last_seq;
    bool any_hope = false, any_busy = false;
    for (size_t i = 0; i < reporter->count; i++) {
        const struct uplink *uplink = reporter->uplinks[i];
        bool hope = !uplink_failing(uplink) && !reporter->lacks_proof;
        least = MIN(least, uplink_acked(uplink));
        any_hope |= hope;
        any_busy |= hope && uplink_acked(uplink) < last_seq;
    }
    if (reporter->count)
        spool_forget(reporter->context.spool, least);
    if (reporter->heard && reporter->node && (expected || !any_hope))
        TAKE(reporter->heard)(expected, reporter->arg);
    if (reporter->flushed && (!any_busy || !reporter->node))
        TAKE(reporter->flushed)(reporter->arg);
}

static void proof_missing(struct reporter *reporter, const char *why, int64_t longest_usec)
{
    if (!reporter->lacks_proof)
        log_error("%s. Until that is mended this node cannot register: it still starts, but "
                  "without a push, and its boot is not reported",
                  why);
    reporter->lacks_proof = true;
    timer_start(&reporter->proof_timer,
                backoff_usec(reporter->proof_failures++, FIRST_PROOF_RETRY_USEC, longest_usec));
    on_exchanged(NULL, reporter);
}

static void proof_found(struct reporter *reporter, bool first)
{
    reporter->lacks_proof = false;
    /* After a refusal the session keeps its back-off. */
    wake_all(reporter, first ? 0 : SOON_USEC);
}

static void on_token(const struct http_response *response, const char *failure, void *arg)
{
    struct reporter *reporter = arg;
    reporter->token_fetch = NULL;
    if (failure || response->status != 200) {
        CLEANUP(freep)
        char *why = xasprintf("cannot get the signed identity: %s; give the VM a service account",
                              failure ? failure : "there is none");
        proof_missing(reporter, why, LONGEST_TOKEN_RETRY_USEC);
        return;
    }
    bool first = !reporter->token;
    free(reporter->token);
    reporter->token = text_clean(response->body, response->body_size, false);
    reporter->context.token = text_trim(reporter->token);
    proof_found(reporter, first);
}

static void fetch_token(struct reporter *reporter)
{
    const struct cloud *cloud = reporter->settings->cloud;
    if (!cloud->signed_identity_path) {
        CLEANUP(freep)
        char *why = xasprintf("the provider %s has no signed identity; set [cluster] auth = key",
                              cloud->name);
        proof_missing(reporter, why, USEC_PER_HOUR);
        return;
    }
    struct key public_key;
    char audience[sizeof WIRE_AUDIENCE_PREFIX + KEY_HEX_SIZE] = WIRE_AUDIENCE_PREFIX;
    key_public(spool_private_key(reporter->context.spool), &public_key);
    hex_encode(public_key.bytes, KEY_SIZE, audience + strlen(audience));
    CLEANUP(freep) char *escaped = http_escape(audience);
    CLEANUP(freep) char *path = xasprintf("%s%s", cloud->signed_identity_path, escaped);
    const struct fetch_spec spec = {.path = path, .patience_usec = TOKEN_TIMEOUT_USEC};
    reporter->token_fetch = metadata_fetch(reporter->metadata, &spec, on_token, reporter);
}

/* Tried again while it fails, as a key may be mounted or written later in the boot. */
static void get_proof(void *arg)
{
    struct reporter *reporter = arg;
    struct error err;
    if (reporter->context.by_identity) {
        if (!reporter->token_fetch)
            fetch_token(reporter);
    } else if (cluster_key_load(&reporter->settings->cluster, &reporter->cluster_key, &err) < 0) {
        reporter->context.cluster_key = NULL;
        proof_missing(reporter, err.text, LONGEST_KEY_RETRY_USEC);
    } else {
        bool first = !reporter->context.cluster_key;
        reporter->context.cluster_key = &reporter->cluster_key;
        proof_found(reporter, first);
    }
}

static void on_proof_refused(void *arg)
{
    struct reporter *reporter = arg;
    timer_start_within(
        &reporter->proof_timer,
        backoff_usec(reporter->proof_failures++, FIRST_PROOF_RETRY_USEC, LONGEST_TOKEN_RETRY_USEC));
}

static int add_hubs(struct reporter *reporter, const struct strv *hubs, struct error *err)
{
    CLEANUP(strv_done) struct strv urls = {0};
    int r = hub_urls(hubs, &urls, err);
    STRV_FOREACH(url, &urls)
        reporter->uplinks[reporter->count++] = uplink_new(&reporter->context, url);
    return r;
}

struct reporter *reporter_new(sd_event *loop, const struct node_settings *settings,
                              struct http_client *http, struct metadata *metadata,
                              struct spool *spool,
                              void (*heard)(const struct resources *expected, void *arg), void *arg)
{
    struct reporter *reporter = NEW(struct reporter);
    *reporter =
        (struct reporter){.settings = settings, .metadata = metadata, .heard = heard, .arg = arg};
    reporter->context = (struct uplink_context){
        .loop = loop,
        .http = http,
        .spool = spool,
        .by_identity = settings->cluster.auth == CLUSTER_AUTH_IDENTITY,
        .exchanged = on_exchanged,
        .proof_refused = on_proof_refused,
        .arg = reporter,
    };
    timer_init(&reporter->proof_timer, loop, get_proof, reporter);
    timer_start(&reporter->proof_timer, 0);
    /* These fetch their challenge while the metadata is on its way. */
    add_hubs(reporter, &settings->agent.hub, NULL);
    return reporter;
}

void reporter_free(struct reporter *reporter)
{
    if (!reporter)
        return;
    for (size_t i = 0; i < reporter->count; i++)
        uplink_free(reporter->uplinks[i]);
    fetch_cancel(reporter->token_fetch);
    timer_done(&reporter->proof_timer);
    key_wipe(&reporter->cluster_key);
    json_decref(reporter->context.identity);
    free(reporter->token);
    free(reporter->node);
    free(reporter);
}

static void add_hubs_from_metadata(struct reporter *reporter, const char *setting)
{
    CLEANUP(strv_done) struct strv hubs = {0};
    CLEANUP(freep) char *copy = xstrdup(setting);
    for (char *rest = copy, *hub; (hub = strsep(&rest, ", \t\r\n"));)
        if (*hub)
            strv_add(&hubs, hub);
    struct error err;
    if (add_hubs(reporter, &hubs, &err) < 0)
        log_error("metadata " CLOUD_SETTING_HUB ": %s", err.text);
    if (!reporter->count)
        log_error("no hub is named, so this node starts without a push; set [agent] hub, or "
                  "the metadata key " CLOUD_SETTING_HUB);
}

void reporter_identify(struct reporter *reporter, const char *node, json_t *identity,
                       const char *hub_setting)
{
    reporter->context.node = reporter->node = xstrdup(node);
    reporter->context.identity = identity;
    if (!reporter->count)
        add_hubs_from_metadata(reporter, hub_setting);
    wake_all(reporter, 0);
    on_exchanged(NULL, reporter);
}

bool reporter_any_hub(const struct reporter *reporter, enum uplink_progress progress)
{
    for (size_t i = 0; i < reporter->count; i++)
        if (uplink_progress(reporter->uplinks[i]) == progress)
            return !reporter->lacks_proof;
    return false;
}

void reporter_send(struct reporter *reporter, const char *type, int64_t uptime_usec, json_t *data,
                   enum urgency urgency)
{
    spool_add(reporter->context.spool, type, uptime_usec, data);
    wake_all(reporter, urgency == SEND_NOW ? 0 : SOON_USEC);
}

void reporter_flush(struct reporter *reporter, void (*done)(void *arg))
{
    reporter->flushed = done;
    wake_all(reporter, 0);
    on_exchanged(NULL, reporter);
}
