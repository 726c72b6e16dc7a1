/* The hub's side of HTCondor: the pool's collector for nodes, and this host's schedd for jobs and
 * for the push. */
#include "base/hostlist.h"
#include "providers/htcondor/ads.h"
#include "providers/htcondor/htcondor.h"

#define PENDING_LIMIT "10"
/* A job that has only just left the queue is near the end of the history. */
#define HISTORY_SCAN_LIMIT "5000"

static const struct config_key keys[] = {
    CONFIG_KEY(struct htcondor_settings, bin_dir, NULL, config_path),
    CONFIG_KEY(struct htcondor_settings, conf, NULL, config_path),
    CONFIG_KEY(struct htcondor_settings, short_names, "yes", config_bool),
    CONFIG_DURATION(struct htcondor_settings, timeout, "10s"),
    {0},
};

const struct config_section htcondor_section = {"htcondor", keys, sizeof(struct htcondor_settings)};

struct htcondor {
    struct inquirer inquirer; /* first, so that an inquiry leads here */
    struct htcondor_settings settings;
};

static bool short_names(const struct inquiry *inquiry)
{
    return ((const struct htcondor *)inquiry->inquirer)->settings.short_names;
}

static int read_ads(const struct child_result *result, json_t **ret, struct error *err)
{
    int r = inquiry_check(result, err);
    return r < 0 ? r : htcondor_parse_ads(result->output, result->output_size, ret, err);
}

/* A pool has no name of its own, so it takes its first collector's. */
static int on_collector(struct inquiry *inquiry, const struct child_result *result,
                        struct error *err)
{
    int r = inquiry_check(result, err);
    if (r < 0)
        return r;
    char *host = text_trim(result->output);
    host[strcspn(host, ":,? \n")] = '\0';
    const struct scheduler_facts facts = {text_is_name(host) ? host : "htcondor",
                                          .in_charge = true};
    inquiry->each.facts(&facts, inquiry->arg);
    return 0;
}

static void describe(void *self, scheduler_facts_fn *each, scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.facts = each;
    inquiry_run(inquiry, ARGV("condor_config_val", "COLLECTOR_HOST"), NULL, on_collector);
}

static int on_slots(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    JSON_AUTO json_t *ads = NULL;
    int r = read_ads(result, &ads, err);
    if (r >= 0)
        htcondor_read_slots(ads, short_names(inquiry), inquiry->each.node, inquiry->arg);
    return r;
}

/* Slot ads are what the negotiator reads. -startd would give the daemon's own ad instead. */
static void list_nodes(void *self, scheduler_node_fn *each, scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.node = each;
    static const char attributes[] = HTCONDOR_SLOT_ATTRIBUTES;
    inquiry_run(inquiry,
                ARGV("condor_status", "-json", "-attributes", attributes, "-constraint",
                     "DynamicSlot =!= true"),
                NULL, on_slots);
}

static const char job_attributes[] = HTCONDOR_JOB_ATTRIBUTES;

static char *any_of(const struct strv *terms)
{
    return terms->count ? strv_join(terms, " || ") : xstrdup("false");
}

static char *constraint_on_ids(const struct strv *ids)
{
    CLEANUP(strv_done) struct strv terms = {0};
    unsigned cluster, process;
    STRV_FOREACH(id, ids)
        if (htcondor_parse_job_id(id, &cluster, &process))
            strv_take(&terms, xasprintf("(ClusterId == %u && ProcId == %u)", cluster, process));
    return any_of(&terms);
}

/* Names have no character that is special in a ClassAd string, and only '.' in a pattern. */
static char *constraint_on_nodes(const char *hostlist)
{
    CLEANUP(strv_done) struct strv names = {0};
    if (hostlist_expand(hostlist, &names, NULL) < 0 || !names.count)
        return xstrdup("false");
    CLEANUP(freep) char *choice = strv_join(&names, "|");
    return xasprintf("regexp(\"(^|@)(%s)([.,]|$)\", RemoteHosts ?: RemoteHost ?: \"\")", choice);
}

static void forget_id(const struct scheduler_job *job, void *arg)
{
    struct strv *ids = arg;
    for (size_t i = 0; i < ids->count; i++) {
        if (!streq(ids->items[i], job->id))
            continue;
        free(ids->items[i]);
        ids->items[i] = ids->items[--ids->count];
        ids->items[ids->count] = NULL;
        return;
    }
}

static int pass_jobs(struct inquiry *inquiry)
{
    htcondor_read_jobs(inquiry->kept, short_names(inquiry), inquiry->each.job, inquiry->arg);
    return 0;
}

/* A site may keep no history, or keep it from the hub's user: such jobs are simply unknown. */
static int on_history(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    JSON_AUTO json_t *ads = NULL;
    if (read_ads(result, &ads, err) >= 0)
        json_array_extend(inquiry->kept, ads);
    return pass_jobs(inquiry);
}

static int on_queue(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    int r = read_ads(result, &inquiry->kept, err);
    if (r < 0)
        return r;
    htcondor_read_jobs(inquiry->kept, false, forget_id, &inquiry->ids);
    if (!inquiry->ids.count)
        return pass_jobs(inquiry);

    CLEANUP(freep) char *constraint = constraint_on_ids(&inquiry->ids);
    CLEANUP(freep) char *count = xasprintf("%zu", inquiry->ids.count);
    inquiry_run(inquiry,
                ARGV("condor_history", "-json", "-attributes", job_attributes, "-match", count,
                     "-scanlimit", HISTORY_SCAN_LIMIT, "-constraint", constraint),
                NULL, on_history);
    return 0;
}

static void list_jobs(void *self, const struct job_filter *filter, scheduler_job_fn *each,
                      scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.job = each;
    CLEANUP(strv_done) struct strv more = {0};
    strv_add(&more, "-constraint");
    if (filter->ids) {
        STRV_FOREACH(id, filter->ids)
            strv_add(&inquiry->ids, id);
        strv_take(&more, constraint_on_ids(filter->ids));
    } else if (filter->nodes) {
        strv_take(&more, constraint_on_nodes(filter->nodes));
    } else if (filter->pending) {
        strv_add(&more, "JobStatus == 1");
        strv_add(&more, "-limit");
        strv_add(&more, PENDING_LIMIT);
    } else {
        strv_add(&more, "false"); /* no job here holds nodes while it waits */
    }
    inquiry_run(inquiry, ARGV("condor_q", "-allusers", "-json", "-attributes", job_attributes),
                &more, on_queue);
}

/* The schedd passes it on to the negotiator, which then serves every schedd of the pool. */
static void request_cycle(void *self, scheduler_done_fn *done, void *arg)
{
    inquiry_run(inquiry_new(self, done, arg), ARGV("condor_reschedule"), NULL, NULL);
}

int htcondor_open(sd_event *loop, struct config *config, struct htcondor_settings *ret_settings,
                  struct inquirer *ret, struct error *err)
{
    int r = config_read(config, &htcondor_section, NULL, ret_settings, err);
    if (r < 0)
        return r;
    if (!ret_settings->timeout_usec)
        return config_error(config, "htcondor", NULL, "timeout", err,
                            "timeout is 0; give HTCondor's commands some time, such as 10s");
    *ret = (struct inquirer){
        .loop = loop, .bin_dir = ret_settings->bin_dir, .timeout_usec = ret_settings->timeout_usec};
    if (ret_settings->conf)
        strv_take(&ret->environment, xasprintf("CONDOR_CONFIG=%s", ret_settings->conf));
    return 0;
}

static int create(sd_event *loop, struct config *config, void **ret, struct error *err)
{
    CLEANUP(freep) struct htcondor *htcondor = NEW(struct htcondor);
    int r = htcondor_open(loop, config, &htcondor->settings, &htcondor->inquirer, err);
    if (r >= 0)
        *ret = TAKE(htcondor);
    return r;
}

static void destroy(void *self)
{
    inquirer_done(self);
    free(self);
}

const struct scheduler htcondor_scheduler = {
    .name = "htcondor",
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .list_nodes = list_nodes,
    .list_jobs = list_jobs,
    .request_cycle = request_cycle,
};
