/* The hub's side of PBS. */
#include <limits.h>

#include "base/file.h"
#include "base/hostlist.h"
#include "providers/pbs/output.h"
#include "providers/pbs/pbs.h"

#define PENDING_LIMIT 10

static const struct config_key keys[] = {
    CONFIG_KEY(struct pbs_settings, conf, "/etc/pbs.conf", config_path),
    CONFIG_KEY(struct pbs_settings, short_names, "yes", config_bool),
    CONFIG_DURATION(struct pbs_settings, timeout, "10s"),
    {0},
};

const struct config_section pbs_section = {"pbs", keys, sizeof(struct pbs_settings)};

static bool short_names(const struct inquiry *inquiry)
{
    return ((const struct pbs *)inquiry->inquirer)->settings.short_names;
}

static int read_listing(const struct child_result *result, const char *key, json_t **ret,
                        struct error *err)
{
    if (result->failure && strstr(result->tail, "has no node list")) {
        *ret = must(json_object());
        return 0;
    }
    int r = inquiry_check(result, err);
    return r < 0 ? r : pbs_parse_listing(result->output, result->output_size, key, ret, err);
}

bool pbs_is_server_here(const json_t *server)
{
    char here[HOST_NAME_MAX + 1] = "";
    gethostname(here, HOST_NAME_MAX);
    const char *host = json_get_string(server, "server_host");
    size_t length = strcspn(here, ".");
    return host && strcspn(host, ".") == length && strncasecmp(host, here, length) == 0;
}

static int on_server(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    JSON_AUTO json_t *servers = NULL;
    int r = read_listing(result, "Server", &servers, err);
    if (r < 0)
        return r;
    void *first = json_object_iter(servers);
    const char *name = json_object_iter_key(first);
    if (!name || !text_is_name(name))
        return error_set(err, -EBADMSG, "qstat -B names no server");
    const struct scheduler_facts facts = {
        name, .in_charge = pbs_is_server_here(json_object_iter_value(first))};
    inquiry->each.facts(&facts, inquiry->arg);
    return 0;
}

static void describe(void *self, scheduler_facts_fn *each, scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.facts = each;
    inquiry_run(inquiry, ARGV("qstat", "-B", "-f", "-F", "json"), NULL, on_server);
}

static void ask_for_nodes(struct inquiry *inquiry, inquiry_step_fn *step)
{
    inquiry_run(inquiry, ARGV("pbsnodes", "-a", "-F", "json"), NULL, step);
}

static int on_nodes(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    JSON_AUTO json_t *nodes = NULL;
    int r = read_listing(result, "nodes", &nodes, err);
    if (r >= 0)
        pbs_read_nodes(nodes, short_names(inquiry), inquiry->each.node, inquiry->arg);
    return r;
}

static void list_nodes(void *self, scheduler_node_fn *each, scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.node = each;
    ask_for_nodes(inquiry, on_nodes);
}

static void ask_for_jobs(struct inquiry *inquiry, bool with_history);

/* qstat fails if any job is unknown or has finished, but still prints the others. */
static int on_jobs(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    if (strstr(result->tail, "not configured to maintain job history") && inquiry->ids.count) {
        ask_for_jobs(inquiry, false);
        return 0;
    }
    if (result->failure && !strstr(result->tail, "Unknown Job Id") &&
        !strstr(result->tail, "Job has finished"))
        return inquiry_check(result, err);
    JSON_AUTO json_t *jobs = NULL;
    int r = pbs_parse_listing(result->output, result->output_size, "Jobs", &jobs, err);
    if (r >= 0)
        pbs_read_jobs(jobs, short_names(inquiry), inquiry->each.job, inquiry->arg);
    return r;
}

/* With no id qstat would list every job, so then nothing is run. */
static void ask_for_jobs(struct inquiry *inquiry, bool with_history)
{
    if (!inquiry->ids.count)
        return;
    inquiry_run(inquiry, ARGV("qstat", with_history ? "-xf" : "-f", "-F", "json"), &inquiry->ids,
                on_jobs);
    if (!with_history)
        strv_done(&inquiry->ids);
}

static int on_placed(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    JSON_AUTO json_t *nodes = NULL;
    int r = read_listing(result, "nodes", &nodes, err);
    if (r < 0)
        return r;
    CLEANUP(strv_done) struct strv names = inquiry->ids;
    inquiry->ids = (struct strv){0};
    pbs_read_placed_jobs(nodes, short_names(inquiry), &names, &inquiry->ids);
    ask_for_jobs(inquiry, false);
    return 0;
}

static int on_queued(struct inquiry *inquiry, const struct child_result *result, struct error *err)
{
    int r = inquiry_check(result, err);
    if (r < 0)
        return r;
    char *rest = result->output;
    for (char *id; inquiry->ids.count < PENDING_LIMIT && (id = strsep(&rest, "\n"));)
        if (pbs_is_job_id(id))
            strv_add(&inquiry->ids, id);
    ask_for_jobs(inquiry, false);
    return 0;
}

static void list_jobs(void *self, const struct job_filter *filter, scheduler_job_fn *each,
                      scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = inquiry_new(self, done, arg);
    inquiry->each.job = each;
    if (filter->ids) {
        STRV_FOREACH(id, filter->ids)
            if (pbs_is_job_id(id))
                strv_add(&inquiry->ids, id);
    }
    if (inquiry->ids.count) {
        ask_for_jobs(inquiry, true);
    } else if (filter->pending) {
        /* An array that has begun may have more subjobs to start. */
        inquiry_run(inquiry, ARGV("qselect", "-s", "QB"), NULL, on_queued);
    } else if (filter->nodes && hostlist_expand(filter->nodes, &inquiry->ids, NULL) >= 0) {
        ask_for_nodes(inquiry, on_placed);
    } else {
        /* The list is empty, and this only puts off the answer. */
        inquiry_run(inquiry, ARGV("qstat", "--version"), NULL, NULL);
    }
}

/* qmgr takes one directive at a time. The default scheduler's is last in the list, and goes first.
 */
static int on_directed(struct inquiry *inquiry, const struct child_result *result,
                       struct error *err)
{
    int r = inquiry_check(result, err);
    if (r < 0 || !inquiry->ids.count)
        return r;
    CLEANUP(freep) char *directive = TAKE(inquiry->ids.items[inquiry->ids.count - 1]);
    inquiry->ids.count--;
    inquiry_run(inquiry, ARGV("qmgr", "-c", directive), NULL, on_directed);
    return 0;
}

/* The push is the same directive that turns scheduling on, so it goes only where that is on. */
static int on_server_listed(struct inquiry *inquiry, const struct child_result *result,
                            struct error *err)
{
    int r = inquiry_check(result, err);
    if (r < 0)
        return r;
    CLEANUP(freep)
    char *both = xasprintf("%s\n%s", json_string_value(inquiry->kept), result->output);
    pbs_cycle_directives(both, &inquiry->ids);
    if (!inquiry->ids.count)
        return error_set(err, -EPERM, "scheduling is turned off in PBS, and Muster leaves it so");
    return on_directed(inquiry, result, err);
}

static int on_schedulers_listed(struct inquiry *inquiry, const struct child_result *result,
                                struct error *err)
{
    int r = inquiry_check(result, err);
    if (r < 0)
        return r;
    inquiry->kept = json_text(result->output, result->output_size);
    inquiry_run(inquiry, ARGV("qmgr", "-c", "list server scheduling"), NULL, on_server_listed);
    return 0;
}

static void request_cycle(void *self, scheduler_done_fn *done, void *arg)
{
    inquiry_run(inquiry_new(self, done, arg), ARGV("qmgr", "-c", "list sched @default scheduling"),
                NULL, on_schedulers_listed);
}

static int read_conf(struct pbs *pbs, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    int r = file_read(pbs->settings.conf, PBS_CONF_LIMIT, &text, NULL, err);
    if (r < 0)
        return r;
    CLEANUP(freep) char *exec = pbs_conf_value(text, "PBS_EXEC");
    CLEANUP(freep) char *server = pbs_conf_value(text, "PBS_START_SERVER");
    if (!exec)
        return error_set(err, -EINVAL, "%s does not set PBS_EXEC", pbs->settings.conf);
    pbs->bin_dir = xasprintf("%s/bin", exec);
    pbs->starts_server = streq(server, "1");
    return 0;
}

int pbs_open(sd_event *loop, struct config *config, struct pbs **ret, struct error *err)
{
    CLEANUP(pbs_closep) struct pbs *pbs = NEW(struct pbs);
    int r = config_read(config, &pbs_section, NULL, &pbs->settings, err);
    if (r < 0)
        return r;
    if (!pbs->settings.timeout_usec)
        return config_error(config, "pbs", NULL, "timeout", err,
                            "timeout is 0; give PBS's commands some time, such as 10s");
    if (read_conf(pbs, err) < 0)
        return error_prefix(err, -EINVAL, "[pbs] conf must name PBS's own pbs.conf");
    pbs->inquirer = (struct inquirer){
        .loop = loop, .bin_dir = pbs->bin_dir, .timeout_usec = pbs->settings.timeout_usec};
    strv_take(&pbs->inquirer.environment, xasprintf("PBS_CONF_FILE=%s", pbs->settings.conf));
    strv_add(&pbs->inquirer.environment, "TZ=UTC");
    *ret = TAKE(pbs);
    return 0;
}

void pbs_close(struct pbs *pbs)
{
    inquirer_done(&pbs->inquirer);
    free(pbs->bin_dir);
    free(pbs);
}

static int create(sd_event *loop, struct config *config, void **ret, struct error *err)
{
    return pbs_open(loop, config, (struct pbs **)ret, err);
}

static void destroy(void *self)
{
    pbs_close(self);
}

const struct scheduler pbs_scheduler = {
    .name = "pbs",
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .list_nodes = list_nodes,
    .list_jobs = list_jobs,
    .request_cycle = request_cycle,
};
