#include "plan/output/output.h"

static void write_warm(const struct plan *plan, const struct pool_plan *pool, FILE *out)
{
    fprintf(out, "[warm %s]\n", pool->name);
    if (pool->nodes) {
        CLEANUP(freep) char *nodes = text_clean(pool->nodes, SIZE_MAX, false);
        fprintf(out, "nodes = %s\n", nodes);
    } else {
        fputs("nodes = NODES    ; the partition's nodes, as sinfo -o '%R %N' lists them\n", out);
    }
    fprintf(out, "budget = %g%%\nmax_spare = %u\nboot = %" PRId64 "s\n",
            100 * plan->options->budget, pool->max_spare,
            pool->replay.settings.boot_usec / USEC_PER_SEC);
    if (pool->parked)
        fprintf(out,
                "\n[nodeset %s]    ; add to the node set that has these nodes\n"
                "on_suspend = stop\nparked = %u\n",
                pool->name, pool->parked);
}

static void write_timer(const struct pool_plan *pool, FILE *out)
{
    fprintf(out, "; %s needs no section here. In slurm.conf, %s SuspendTime=%" PRId64 ".\n",
            pool->name,
            pool->fixed_usec == pool->replay.settings.suspend_time_usec ? "keep" : "give it",
            pool->fixed_usec / USEC_PER_SEC);
}

char *plan_config(const struct plan *plan)
{
    char *text;
    size_t size, sections = 0;
    FILE *out = must(open_memstream(&text, &size));
    for (size_t i = 0; i < plan->pool_count; i++) {
        if (!plan->pools[i].warm)
            continue;
        fputs(sections++ ? "\n" : "", out);
        write_warm(plan, &plan->pools[i], out);
    }
    fputs(sections && sections < plan->pool_count ? "\n" : "", out);
    for (size_t i = 0; i < plan->pool_count; i++)
        if (!plan->pools[i].warm)
            write_timer(&plan->pools[i], out);
    fclose(out);
    return must(text);
}
