/* A history gives each job's CPUs, and not its nodes'. Those are the most that one node held. */
#include "plan/input/history.h"

struct change {
    int64_t at;
    uint32_t host;
    int32_t cpus; /* negative at an end */
};

static int by_host_and_time(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (a->host != b->host)
        return a->host < b->host ? -1 : 1;
    return a->at != b->at ? (a->at < b->at ? -1 : 1) : a->cpus - b->cpus;
}

/* The most CPUs that several jobs held on one node at once; 0 if no two ever did. */
static unsigned most_shared(const struct partition *partition)
{
    CLEANUP(freep) struct change *changes = xcalloc(2 * partition->count, sizeof *changes);
    size_t count = 0;
    for (size_t i = 0; i < partition->count; i++) {
        const struct past_job *job = &partition->jobs[i];
        int64_t start = job->arrived + job->waited;
        int32_t cpus = (int32_t)MIN(job->cpus, HISTORY_NODE_CPUS_LIMIT);
        if (job->host && job->ran && cpus) {
            changes[count++] = (struct change){start, job->host, cpus};
            changes[count++] = (struct change){start + job->ran, job->host, -cpus};
        }
    }
    qsort(changes, count, sizeof *changes, by_host_and_time);
    int64_t held = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        if (held && changes[i].cpus > 0)
            most = MAX(most, held + changes[i].cpus);
        held += changes[i].cpus;
    }
    return (unsigned)MIN(most, HISTORY_NODE_CPUS_LIMIT);
}

unsigned partition_node_cpus(const struct partition *partition)
{
    unsigned least = UINT32_MAX, most = 0;
    bool spans_nodes = false, hosts_known = true;
    for (size_t i = 0; i < partition->count; i++) {
        const struct past_job *job = &partition->jobs[i];
        if (!job->nodes || !job->cpus)
            continue;
        unsigned cpus = (job->cpus + job->nodes - 1) / job->nodes;
        least = MIN(least, cpus);
        most = MAX(most, cpus);
        spans_nodes |= job->nodes > 1;
        hosts_known &= job->host || job->nodes > 1;
    }
    /* Where every job has as many CPUs on each node, and some need several, that is a node's size.
     */
    if (!most || (least == most && spans_nodes))
        return 0;
    unsigned shared = most_shared(partition);
    if (!shared && (hosts_known || least == most))
        return 0;
    return MIN(MAX(most, shared), HISTORY_NODE_CPUS_LIMIT);
}
