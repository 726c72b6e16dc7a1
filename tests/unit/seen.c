#include "seen.h"

#include "support.h"

void see_node(const struct scheduler_node *node, void *arg)
{
    static const char *const powers[] = {"off", "booting", "up", "stopping"};
    strv_take(arg, xasprintf("%s %s%s %s %u/%u/%" PRIu64 " @%" PRId64 " %s", node->name,
                             powers[node->power], node->drained ? "+drained" : "", node->state,
                             node->cpus, node->gpus, node->memory_mb,
                             node->heard_usec / USEC_PER_SEC, node->reason ?: "-"));
}

void see_job(const struct scheduler_job *job, void *arg)
{
    static const char *const states[] = {"pending",  "waiting",   "running", "cleaning",
                                         "finished", "cancelled", "failed"};
    strv_take(arg, xasprintf("%s #%u %s <%s> %" PRId64 " %" PRId64 " %" PRId64 " %s", job->id,
                             job->attempt, states[job->state], job->nodes,
                             job->submitted_usec / USEC_PER_SEC, job->eligible_usec / USEC_PER_SEC,
                             job->started_usec / USEC_PER_SEC, job->reason ?: "-"));
}

void assert_seen(struct strv *lines, const char *expected)
{
    CLEANUP(freep) char *text = strv_join(lines, "\n");
    strv_done(lines);
    assert_string_equal(text, expected);
}
