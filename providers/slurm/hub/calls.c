#include "providers/slurm/hub/calls.h"

#include "providers/slurm/conf_file.h"
#include "providers/slurm/own_controller.h"

#define OUTPUT_LIMIT (128 << 20)
/* So that a burst of actions neither floods slurmctld nor holds up a look. */
#define ACTIONS_AT_ONCE 8
/* A command that takes this long may be waiting for a primary that is dead. */
#define SLOW_USEC (300 * USEC_PER_MSEC)

static void call_free(struct call *call)
{
    strv_done(&call->argv);
    free(call);
}

static void launch(struct call *call);

static void on_finished(const struct child_result *result, void *arg)
{
    struct call *call = arg;
    struct slurm *slurm = call->slurm;
    TAILQ_REMOVE(&slurm->running, call, link);
    slurm->running_actions -= !call->read;
    /* squeue fails when it is asked for one job, and that job has been purged. */
    bool purged = call->read && strstr(result->tail, "Invalid job id");
    const char *failure = purged ? NULL : result->failure;
    if (failure && call->direct)
        slurm->direct = false;
    struct call *next = TAILQ_FIRST(&slurm->queued);
    if (next && slurm->running_actions < ACTIONS_AT_ONCE) {
        TAILQ_REMOVE(&slurm->queued, next, link);
        launch(next);
    }

    struct error err;
    if (!failure && call->read && call->read(call, result->output, &err) < 0)
        failure = err.text;
    call->done(failure, call->arg);
    call_free(call);
}

static struct child *spawn(struct call *call, child_done_fn *done, void *arg)
{
    const struct slurm *slurm = call->slurm;
    CLEANUP(strv_done) struct strv environment = {0};
    STRV_FOREACH(change, &slurm->environment)
        strv_add(&environment, change);
    if (call->direct)
        strv_take(&environment,
                  xasprintf("SLURM_CONF=/proc/%d/fd/%d", (int)getpid(), slurm->own_conf_fd));
    else if (slurm->settings.conf)
        strv_take(&environment, xasprintf("SLURM_CONF=%s", slurm->settings.conf));
    const struct child_spec spec = {
        .argv = strv_items(&call->argv),
        .env = strv_items(&environment),
        .timeout_usec = slurm->settings.timeout_usec,
        .output_limit = call->read ? OUTPUT_LIMIT : 0,
    };
    return child_start(slurm->loop, &spec, done, arg);
}

static void launch(struct call *call)
{
    struct slurm *slurm = call->slurm;
    slurm->running_actions += !call->read;
    TAILQ_INSERT_TAIL(&slurm->running, call, link);
    call->direct = slurm->direct;
    call->child = spawn(call, on_finished, call);
    if (!slurm->direct && !slurm->probe)
        timer_start_within(&slurm->slow_timer,
                           MAX(SLOW_USEC, slurm->next_probe_usec - clock_monotonic_usec()));
}

void call_start(struct call *call)
{
    if (call->read || call->slurm->running_actions < ACTIONS_AT_ONCE)
        launch(call);
    else
        TAILQ_INSERT_TAIL(&call->slurm->queued, call, link);
}

void slurm_ask_again(void *self)
{
    struct slurm *slurm = self;
    struct call *call;
    TAILQ_FOREACH(call, &slurm->running, link) {
        if (!call->read)
            continue;
        child_cancel(call->child);
        call->direct = slurm->direct;
        call->child = spawn(call, on_finished, call);
    }
}

/* A standby refuses the question, so an answer means that this host's controller is in charge. */
static void on_probed(const struct child_result *result, void *arg)
{
    struct slurm *slurm = arg;
    slurm->probe = NULL;
    slurm->direct = !result->failure;
    if (slurm->direct)
        slurm_ask_again(slurm);
}

static void on_slow(void *arg)
{
    struct slurm *slurm = arg;
    if (slurm->probe)
        timer_start(&slurm->slow_timer, SLOW_USEC);
    if (slurm->probe || slurm->direct || TAILQ_EMPTY(&slurm->running))
        return;
    const char *path = slurm->settings.conf ? slurm->settings.conf : getenv("SLURM_CONF");
    closep(&slurm->own_conf_fd);
    slurm->own_conf_fd = slurm_conf_open_for_backup(path ? path : SLURM_CONF_DEFAULT);
    slurm->next_probe_usec =
        clock_monotonic_usec() + (slurm->own_conf_fd < 0 ? USEC_PER_MINUTE : USEC_PER_SEC);
    if (slurm->own_conf_fd < 0)
        return;
    struct call *question = call_new(slurm, WORDS("scontrol", "show", "config"), NULL, NULL);
    question->direct = true;
    slurm->probe = spawn(question, on_probed, slurm);
    call_free(question);
    timer_start(&slurm->slow_timer, USEC_PER_SEC);
}

struct call *call_new(struct slurm *slurm, const char *const *words, scheduler_done_fn *done,
                      void *arg)
{
    struct call *call = NEW(struct call);
    *call = (struct call){.slurm = slurm, .done = done, .arg = arg};
    const char *directory = slurm->settings.bin_dir;
    strv_take(&call->argv, directory ? xasprintf("%s/%s", directory, *words) : xstrdup(*words));
    while (*++words)
        strv_add(&call->argv, *words);
    return call;
}

/* An operator's own settings for these commands would filter or reshape what the hub sees. */
static void shape_environment(struct slurm *slurm)
{
    static const char *const prefixes[] = {
        "SINFO_",          "SQUEUE_",     "SCONTROL_",  "SCANCEL_",
        "SLURM_CLUSTERS=", "SLURM_JSON=", "SLURM_YAML="};
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
            if (after_prefix(*variable, prefixes[i]))
                strv_take(&slurm->environment, xstrndup(*variable, strcspn(*variable, "=")));
    strv_add(&slurm->environment, "SLURM_TIME_FORMAT=%s");
}

struct slurm *slurm_new(sd_event *loop, const struct slurm_settings *settings)
{
    struct slurm *slurm = NEW(struct slurm);
    *slurm = (struct slurm){.loop = loop,
                            .settings = *settings,
                            .requeue_delay_usec = 120 * USEC_PER_SEC,
                            .own_conf_fd = -1};
    TAILQ_INIT(&slurm->running);
    TAILQ_INIT(&slurm->queued);
    timer_init(&slurm->slow_timer, loop, on_slow, slurm);
    shape_environment(slurm);
    return slurm;
}

void slurm_free(void *self)
{
    struct slurm *slurm = self;
    TAILQ_CONCAT(&slurm->running, &slurm->queued, link);
    for (struct call *call = TAILQ_FIRST(&slurm->running), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        child_cancel(call->child);
        call_free(call);
    }
    child_cancel(slurm->probe);
    timer_done(&slurm->slow_timer);
    closep(&slurm->own_conf_fd);
    strv_done(&slurm->environment);
    free(slurm);
}
