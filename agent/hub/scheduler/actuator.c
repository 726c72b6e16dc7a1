/* Single calls to the scheduler on a module's behalf. */
#include "hub/hub.h"
#include "io/log.h"

/* One allocation, so that the hub can free those that are under way when it ends. */
struct errand {
    struct hub *hub;
    char key[24];
    union {
        void (*checked)(bool in_charge, void *arg);
        scheduler_done_fn *acted;
    } done;
    void *arg;
    enum scheduler_verb verb;
    const char *text;
    char target[];
};

static struct errand *errand_new(struct hub *hub, const char *target, const char *text, void *arg)
{
    struct errand *errand =
        xcalloc(1, sizeof *errand + strlen(target) + (text ? strlen(text) : 0) + 2);
    errand->hub = hub;
    errand->arg = arg;
    char *after_target = stpcpy(errand->target, target) + 1;
    if (text)
        errand->text = memcpy(after_target, text, strlen(text) + 1);
    snprintf(errand->key, sizeof errand->key, "%p", (void *)errand);
    map_put(&hub->errands, errand->key, errand);
    return errand;
}

static void on_facts(const struct scheduler_facts *facts, void *arg)
{
    struct hub *hub = ((struct errand *)arg)->hub;
    if (!hub->cluster_name)
        hub->cluster_name = xstrdup(facts->cluster);
    hub->in_charge = facts->in_charge;
    hub->resumes_by_muster = facts->resumes_by_muster;
}

static void on_described(const char *failure, void *arg)
{
    CLEANUP(freep) struct errand *errand = arg;
    map_remove(&errand->hub->errands, errand->key);
    if (failure) {
        log_debug("cannot tell which controller is in charge: %s", failure);
        errand->hub->in_charge = false;
    }
    errand->done.checked(errand->hub->in_charge, errand->arg);
}

void hub_check_in_charge(struct hub *hub, void (*done)(bool in_charge, void *arg), void *arg)
{
    struct errand *errand = errand_new(hub, "", NULL, arg);
    errand->done.checked = done;
    hub->scheduler->describe(hub->scheduler_self, on_facts, on_described, errand);
}

static void on_acted(const char *failure, void *arg)
{
    static const char *const verbs[] = {
        [SCHEDULER_DRAIN] = "drain",
        [SCHEDULER_SET_DOWN] = "set_down",
        [SCHEDULER_POWER_DOWN] = "power_down",
        [SCHEDULER_RETURN] = "return",
        [SCHEDULER_SET_ADDRESS] = "set_address",
        [SCHEDULER_SIGNAL_JOB] = "signal",
        [SCHEDULER_MAKE_ELIGIBLE] = "make_eligible",
    };
    CLEANUP(freep) struct errand *errand = arg;
    map_remove(&errand->hub->errands, errand->key);
    bool on_job = errand->verb == SCHEDULER_SIGNAL_JOB || errand->verb == SCHEDULER_MAKE_ELIGIBLE;
    struct event event = {
        .kind = EVENT_ACTION,
        .node = !on_job && text_is_name(errand->target) ? errand->target : NULL,
        .job = on_job ? errand->target : NULL,
        .data = json_pack("{s:s, s:s, s:o}", "verb", verbs[errand->verb], "target", errand->target,
                          "text", json_text(errand->text, 512)),
    };
    if (failure)
        json_object_set_new(event.data, "failure", json_text(failure, 512));
    log_about(failure ? LOG_WARNING : LOG_INFO, event.node, event.job, "%s %s%s: %s",
              verbs[errand->verb], on_job ? "job " : "", errand->target,
              failure        ? failure
              : errand->text ? errand->text
                             : "done");
    hub_emit(errand->hub, &event);
    if (errand->done.acted)
        errand->done.acted(failure, errand->arg);
}

void hub_act(struct hub *hub, const struct scheduler_action *action, scheduler_done_fn *done,
             void *arg)
{
    struct errand *errand = errand_new(hub, action->target, action->text, arg);
    errand->verb = action->verb;
    errand->done.acted = done;
    hub->scheduler->act(hub->scheduler_self, action, on_acted, errand);
}
