/* What the schedulers' commands print, and the lines of their logs that the agent follows. */
#include "base/hostlist.h"
#include "fuzz.h"
#include "providers/htcondor/ads.h"
#include "providers/htcondor/tasks.h"
#include "providers/pbs/output.h"
#include "providers/pbs/tasks.h"
#include "providers/slurm/hub/facts.h"
#include "providers/slurm/hub/output.h"

static void on_node(const struct scheduler_node *node, void *count)
{
    FUZZ_CHECK(text_is_name(node->name) && node->power <= NODE_STOPPING && node->heard_usec >= 0);
    ++*(size_t *)count;
}

static void on_job(const struct scheduler_job *job, void *count)
{
    FUZZ_CHECK(!is_empty(job->id) && job->label && job->nodes && job->attempt >= 1);
    FUZZ_CHECK(job->submitted_usec >= 0 && job->eligible_usec >= 0 && job->started_usec >= 0);
    ++*(size_t *)count;
}

/* A listing that fails has told of nothing. */
static bool listed(int result, size_t count)
{
    FUZZ_CHECK(result >= 0 || !count);
    return count;
}

static bool sinfo(char *text, UNUSED size_t size)
{
    size_t count = 0;
    struct error err;
    int r = slurm_read_nodes(text, on_node, &count, &err);
    return listed(r, count);
}

static bool squeue(char *text, UNUSED size_t size)
{
    size_t count = 0;
    struct error err;
    int r = slurm_read_jobs(text, 120 * USEC_PER_SEC, on_job, &count, &err);
    return listed(r, count);
}

static bool scontrol(char *text, UNUSED size_t size)
{
    CLEANUP(freep) char *records = xstrdup(text);
    JSON_AUTO json_t *found = json_object();
    slurm_read_node_records(records, found);

    CLEANUP(freep) char *partitions = xstrdup(strstr(text, "PartitionName=") ?: "");
    CLEANUP(freep) char *always_on = NULL;
    struct slurm_facts facts;
    struct error err;
    if (slurm_read_facts(text, "ctl", &facts, &err) < 0)
        return false;
    FUZZ_CHECK(*facts.cluster && facts.requeue_delay_usec >= 0);
    slurm_read_always_on(&facts, partitions, &always_on, &err);
    return true;
}

static bool sdiag(char *text, UNUSED size_t size)
{
    bool quiet = slurm_read_quiet(text, &(struct error){0}) >= 0;
    FUZZ_CHECK(!quiet || strstr(text, "Agent count:"));
    return quiet;
}

static bool condor_ads(char *text, size_t size)
{
    JSON_AUTO json_t *ads = NULL;
    size_t count = 0;
    struct error err;
    if (htcondor_parse_ads(text, size, &ads, &err) < 0)
        return false;
    htcondor_read_slots(ads, size % 2, on_node, &count);
    htcondor_read_jobs(ads, size % 2, on_job, &count);
    return count;
}

static bool pbs_listing(char *text, size_t size)
{
    JSON_AUTO json_t *nodes = NULL, *jobs = NULL;
    size_t count = 0;
    struct error err;
    if (pbs_parse_listing(text, size, "nodes", &nodes, &err) < 0 ||
        pbs_parse_listing(text, size, "Jobs", &jobs, &err) < 0)
        return false;
    pbs_read_nodes(nodes, size % 2, on_node, &count);
    pbs_read_jobs(jobs, size % 2, on_job, &count);

    CLEANUP(strv_done) struct strv names = {0};
    CLEANUP(strv_done) struct strv ids = {0};
    strv_add(&names, "n1");
    pbs_read_placed_jobs(nodes, true, &names, &ids);
    STRV_FOREACH(id, &ids)
        FUZZ_CHECK(*id != '-');
    return count;
}

/* Nothing but requests for a cycle may reach qmgr, and none unless something is on. */
static bool qmgr(char *text, UNUSED size_t size)
{
    CLEANUP(strv_done) struct strv directives = {0};
    pbs_cycle_directives(text, &directives);
    FUZZ_CHECK(!directives.count || strcasestr(text, "scheduling = true"));
    STRV_FOREACH(directive, &directives)
        FUZZ_CHECK(after_prefix(directive, "set ") && streq(strchr(directive, '='), "= true") &&
                   !strpbrk(directive, "\n;,\"'"));
    return directives.count;
}

static bool node_log(char *text, UNUSED size_t size)
{
    struct starter starter = {0};
    bool started = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        CLEANUP(freep) char *job = mom_started_job(line);
        started |= job || starter_read_line(&starter, line, 1);
    }
    FUZZ_CHECK(!starter.running || *starter.job);
    return started;
}

const char fuzz_name[] = "commands";
const struct fuzz_parser fuzz_parsers[] = {
    {'i', sinfo},       {'q', squeue}, {'s', scontrol}, {'d', sdiag}, {'c', condor_ads},
    {'p', pbs_listing}, {'m', qmgr},   {'l', node_log}, {0},
};
