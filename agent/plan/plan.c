#include "plan/plan.h"

#include <ctype.h>

#include "report/render.h"

#define DEFAULT_BOOT_USEC (2 * USEC_PER_MINUTE)
#define DEFAULT_SUSPEND_TIME_USEC (5 * USEC_PER_MINUTE)

static unsigned count_for(const struct strv *lines, const struct partition *partition)
{
    double count = price_of(lines, partition->name);
    return count > 0 ? (unsigned)count : 0;
}

static char *section_name(const struct history *history, const struct partition *partition)
{
    bool one_cluster = streq(history->partitions[0].cluster,
                             history->partitions[history->partition_count - 1].cluster);
    char *name = one_cluster || !*partition->cluster
                     ? xstrdup(partition->name)
                     : xasprintf("%.60s.%.60s", partition->cluster, partition->name);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("._-", *at)))
            *at = '_';
    return name;
}

static void choose_boot(const struct plan_options *options, const struct site *site,
                        struct pool_plan *pool)
{
    const struct measured_boot *boot = map_get(&site->boots, pool->replay.partition->name);
    bool given = options->boot_usec != UNSET_USEC;
    if (!boot && site->all_boots.count && (!given || streq(pool->name, "all")))
        boot = &site->all_boots;
    int64_t usec = boot ? boot->usec : given ? options->boot_usec : DEFAULT_BOOT_USEC;
    pool->boots_measured = boot ? boot->count : 0;
    pool->replay.settings.boot_usec = MAX(stamp_round(usec, USEC_PER_SEC), USEC_PER_SEC);
}

static void choose_timers(const struct plan_options *options, const struct slurm_partition *slurm,
                          struct pool_plan *pool)
{
    struct warm_pool_settings *settings = &pool->replay.settings;
    settings->suspend_time_usec = DEFAULT_SUSPEND_TIME_USEC;
    pool->suspend_time_from = "assumed";
    if (options->suspend_time_usec != UNSET_USEC) {
        settings->suspend_time_usec = options->suspend_time_usec;
        pool->suspend_time_from = "given";
    } else if (slurm && slurm->suspend_time_usec != UNSET_USEC) {
        settings->suspend_time_usec = slurm->suspend_time_usec;
        pool->suspend_time_from = "slurm";
    }
    settings->suspend_timeout_usec = options->suspend_timeout_usec;
    if (settings->suspend_timeout_usec == UNSET_USEC)
        settings->suspend_timeout_usec = slurm ? MAX(slurm->suspend_timeout_usec, 0) : 0;
}

/* Where a partition's nodes differ, Slurm's mean says less than the jobs do. */
static bool fits_jobs(const struct partition *partition, unsigned node_cpus)
{
    for (size_t i = 0; i < partition->count; i++)
        if (partition->jobs[i].cpus > (uint64_t)partition->jobs[i].nodes * node_cpus)
            return false;
    return node_cpus && node_cpus <= HISTORY_NODE_CPUS_LIMIT;
}

static void choose_node_size(const struct plan_options *options,
                             const struct slurm_partition *slurm, struct pool_plan *pool)
{
    const struct partition *partition = pool->replay.partition;
    unsigned cpus = count_for(&options->node_cpus, partition);
    pool->node_cpus_from = "given";
    if (!cpus && slurm && fits_jobs(partition, slurm->node_cpus)) {
        cpus = slurm->node_cpus;
        pool->node_cpus_from = "slurm";
    } else if (!cpus) {
        cpus = partition_node_cpus(partition);
        pool->node_cpus_from = cpus ? "history" : NULL;
    }
    pool->replay.settings.node_cpus = MAX(cpus, 1);
}

/* A job that counts only CPUs fills whole nodes, unless it fits on one. */
static void shape_jobs(struct partition *partition, unsigned node_cpus)
{
    for (struct past_job *job = partition->jobs; job < partition->jobs + partition->count; job++) {
        uint32_t cpus = job->nodes ? (job->cpus + job->nodes - 1) / job->nodes : job->cpus;
        job->nodes = job->nodes ?: (job->cpus + node_cpus - 1) / node_cpus;
        job->cpus = cpus ? MIN(cpus, node_cpus) : node_cpus;
    }
}

static bool is_larger(const struct past_job *job, const void *nodes)
{
    return job->nodes > *(const unsigned *)nodes;
}

static void add_pool(struct plan *plan, const struct site *site, struct partition *partition)
{
    const struct plan_options *options = plan->options;
    const struct slurm_partition *slurm = map_get(&site->slurm, partition->name);
    if (slurm && slurm->is_static) {
        plan->history->skipped[SKIP_STATIC] += partition->count;
        plan->history->job_count -= partition->count;
        return;
    }
    unsigned limit = count_for(&options->max_nodes, partition) ?: slurm ? slurm->node_count : 0;
    struct pool_plan pool = {
        .replay = {.partition = partition,
                   .settings = {.max_nodes = MIN(limit ?: WARM_NODE_LIMIT, WARM_NODE_LIMIT),
                                .parked_boot_usec = options->parked_boot_usec,
                                .parked_price = options->parked_price},
                   .price = price_of(&options->prices, partition->name)},
        .nodes = slurm && *slurm->nodes ? slurm->nodes : NULL,
        .limited = limit,
    };
    choose_node_size(options, slurm, &pool);
    shape_jobs(partition, pool.replay.settings.node_cpus);
    history_drop(plan->history, partition, SKIP_TOO_LARGE, is_larger,
                 &pool.replay.settings.max_nodes);
    if (!partition->count)
        return;
    pool.name = section_name(plan->history, partition);
    choose_boot(options, site, &pool);
    choose_timers(options, slurm, &pool);
    plan->pools[plan->pool_count++] = pool;
}

struct extent {
    int64_t first_arrival, last_arrival, first_start, first_end;
    uint64_t node_sum;
};

static struct extent measure(const struct plan *plan)
{
    struct extent extent = {INT64_MAX, 0, INT64_MAX, INT64_MAX, 0};
    for (size_t i = 0; i < plan->pool_count; i++) {
        const struct partition *partition = plan->pools[i].replay.partition;
        for (const struct past_job *job = partition->jobs; job < partition->jobs + partition->count;
             job++) {
            extent.first_arrival = MIN(extent.first_arrival, job->arrived);
            extent.last_arrival = MAX(extent.last_arrival, job->arrived);
            extent.first_start = MIN(extent.first_start, job->arrived + job->waited);
            extent.first_end = MIN(extent.first_end, job->arrived + job->waited + job->ran);
            extent.node_sum += job->nodes;
        }
    }
    return extent;
}

/* sacct lists every job that was still there when its window opened, however old. With -T, it also
 * moves their starts to that moment. */
static void find_period(struct plan *plan, const struct extent *extent)
{
    size_t earlier = 0, cut = 0;
    for (size_t i = 0; i < plan->pool_count; i++) {
        const struct partition *partition = plan->pools[i].replay.partition;
        for (const struct past_job *job = partition->jobs;
             job < partition->jobs + partition->count && job->arrived < extent->first_end; job++) {
            earlier++;
            cut += job->waited > 3600 && job->arrived + job->waited == extent->first_start;
        }
    }
    plan->begin_usec = extent->first_arrival * USEC_PER_SEC;
    plan->end_usec = extent->last_arrival * USEC_PER_SEC;
    if (extent->first_end - extent->first_arrival > 86400 &&
        earlier < plan->history->job_count / 2) {
        plan->begin_usec = extent->first_end * USEC_PER_SEC;
        history_note(
            plan->history,
            "The period begins with the first job's end. Of the jobs, %s had arrived up to "
            "%.0f days before that.",
            FORMAT_COUNT(earlier), (double)(extent->first_end - extent->first_arrival) / 86400);
    }
    if (cut > 1 && extent->first_start % 60 == 0)
        history_note(plan->history,
                     "%s jobs start together at the very beginning. If sacct was given -T, their "
                     "run times are cut short; leave -T out.",
                     FORMAT_COUNT(cut));
}

static void check_prices(struct plan *plan)
{
    plan->priced = true;
    for (size_t i = 0; i < plan->pool_count; i++) {
        if (plan->pools[i].replay.price >= 0)
            continue;
        if (plan->priced && plan->options->prices.count)
            history_note(plan->history, "Costs are in node-hours, since partition %s has no price.",
                         plan->pools[i].replay.partition->name);
        plan->priced = false;
    }
}

static void check_names(const struct plan *plan, const char *option, const struct strv *lines)
{
    STRV_FOREACH(line, lines) {
        const struct strv alone = {.items = (char *[]){(char *)line, NULL}, .count = 1};
        bool used = false;
        for (size_t i = 0; i < plan->history->partition_count; i++)
            used |= count_for(&alone, &plan->history->partitions[i]) > 0;
        if (!used)
            history_note(plan->history, "%s %s names no partition that has jobs.", option, line);
    }
}

int plan_new(const struct plan_options *options, const struct site *site, struct history *history,
             struct plan **ret, struct error *err)
{
    CLEANUP(plan_freep) struct plan *plan = NEW(struct plan);
    plan->options = options;
    plan->history = history;
    plan->pools = xcalloc(history->partition_count, sizeof *plan->pools);
    history_finish(history);
    for (size_t i = 0; i < history->partition_count; i++)
        add_pool(plan, site, &history->partitions[i]);
    if (!plan->pool_count) {
        CLEANUP(freep) char *skipped = history_describe_skipped(history);
        return error_set(
            err, -ENODATA,
            "there is no job to replay%s%s. For every user's last 30 days, run: " SACCT_COMMAND,
            skipped ? "; left out: " : "", skipped ?: "");
    }
    struct extent extent = measure(plan);
    if (extent.node_sum > PLAN_NODE_SUM_LIMIT)
        return error_set(
            err, -E2BIG,
            "the jobs' nodes add up to %s, and the limit is %s; take a shorter period, "
            "or if the file counts processors, give --node-cpus",
            FORMAT_COUNT(extent.node_sum), FORMAT_COUNT(PLAN_NODE_SUM_LIMIT));
    for (struct pool_plan *pool = plan->pools; pool < plan->pools + plan->pool_count; pool++) {
        const struct partition *partition = pool->replay.partition;
        int64_t last = partition->jobs[partition->count - 1].arrived;
        pool->replay.tail_usec = (extent.last_arrival - last) * USEC_PER_SEC;
    }
    find_period(plan, &extent);
    check_prices(plan);
    check_names(plan, "--max-nodes", &options->max_nodes);
    check_names(plan, "--node-cpus", &options->node_cpus);
    *ret = TAKE(plan);
    return 0;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->pool_count; i++)
        free(plan->pools[i].name);
    free(plan->pools);
    free(plan);
}
