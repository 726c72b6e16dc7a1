/* In place of hub/warm/recall.c: the store has no past, and the scheduler's accounts give one. */
#include "hub/warm/recall.h"
#include "tests/sim/host/host.h"

static void finish(void *arg)
{
    const struct recall_spec *spec = arg;
    spec->done(NULL, spec->arg);
}

struct recall *recall_start(UNUSED sd_event *loop, const struct recall_spec *spec)
{
    after_in(running_process, draw(MSEC(20), SECONDS(2)), finish,
             memcpy(run_alloc(sizeof *spec), spec, sizeof *spec));
    return NULL;
}

void recall_free(UNUSED struct recall *recall)
{
}
