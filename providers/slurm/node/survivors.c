#include "providers/slurm/node/survivors.h"

#include <glob.h>

#include "base/text.h"

#define FIRST_PAUSE_USEC (20 * USEC_PER_MSEC)
#define LONGEST_PAUSE_USEC (30 * USEC_PER_SEC)
#define SCAN_TIMEOUT_USEC (30 * USEC_PER_SEC)
#define OUTPUT_LIMIT (1 << 20)

/* The map's values. A job still marked as scanning when the scan ends had no process. */
static const char scanning[] = "scanning", listed[] = "listed";

/* Reading a process's environment waits for its memory, so this runs in a fork. */
static int print_job_ids(UNUSED void *arg)
{
    glob_t found;
    if (glob("/proc/[0-9]*/environ", GLOB_NOSORT, NULL, &found) != 0)
        return EXIT_FAILURE;
    CLEANUP(freep) char *variable = NULL;
    size_t size = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        CLEANUP(fclosep) FILE *file = fopen(found.gl_pathv[i], "re");
        while (file && getdelim(&variable, &size, '\0', file) > 0) {
            const char *id = after_prefix(variable, "SLURM_JOB_ID=");
            uint64_t number;
            if (id && text_to_u64(id, &number))
                printf("%" PRIu64 "\n", number);
        }
    }
    globfree(&found);
    return EXIT_SUCCESS;
}

static void on_scanned(const struct child_result *result, void *arg)
{
    struct survivors *survivors = arg;
    survivors->scan = NULL;
    survivors->complete |= !result->failure;
    for (char *rest = result->output, *job; !result->failure && (job = strsep(&rest, "\n"));)
        if (*job && !survivors->has_step(job, survivors->arg))
            map_put(&survivors->jobs, job, (void *)listed);
    size_t before = survivors->jobs.count;
    const char *mark;
    MAP_FOREACH(mark, &survivors->jobs)
        if (mark == scanning && !result->failure)
            map_remove(&survivors->jobs, at_mark->key);
    if (survivors->jobs.count || !survivors->complete)
        timer_start(&survivors->timer, survivors->pause_usec);
    survivors->pause_usec = MIN(survivors->pause_usec * 5 / 4, LONGEST_PAUSE_USEC);
    if (survivors->jobs.count < before)
        survivors->ended(survivors->arg);
}

static void scan(void *arg)
{
    struct survivors *survivors = arg;
    for (struct map_entry *job = survivors->jobs.first; job; job = job->next)
        job->value = (void *)scanning;
    const struct child_spec spec = {
        .argv = (const char *const[]){"the search for jobs' processes", NULL},
        .timeout_usec = SCAN_TIMEOUT_USEC,
        .output_limit = OUTPUT_LIMIT,
        .function = print_job_ids,
    };
    survivors->scan = child_start(survivors->loop, &spec, on_scanned, survivors);
}

void survivors_suspect(struct survivors *survivors, const char *job)
{
    map_put(&survivors->jobs, job, (void *)listed);
    survivors->pause_usec = FIRST_PAUSE_USEC;
    if (!survivors->scan)
        timer_start_within(&survivors->timer, FIRST_PAUSE_USEC);
}

void survivors_start(struct survivors *survivors)
{
    survivors->pause_usec = FIRST_PAUSE_USEC;
    timer_init(&survivors->timer, survivors->loop, scan, survivors);
    /* Not at once, so that it takes no time from the first launch. */
    timer_start(&survivors->timer, 10 * FIRST_PAUSE_USEC);
}

void survivors_done(struct survivors *survivors)
{
    child_cancel(survivors->scan);
    timer_done(&survivors->timer);
    map_done(&survivors->jobs, NULL);
}
