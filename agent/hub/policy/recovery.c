#include "hub/policy/recovery.h"

/* Jobs are moved this long before the time that a cloud names. */
#define NOTICE_MARGIN_USEC (2 * USEC_PER_MINUTE)

static int parse_signal(const struct config_value *value, struct error *err)
{
    static const char *const names[] = {"TERM", "INT",  "HUP", "QUIT",
                                        "USR1", "USR2", "URG", "XCPU"};
    const char *name = value->text + (strncasecmp(value->text, "SIG", 3) == 0 ? 3 : 0);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (strcaseeq(name, names[i]))
            *(const char **)value->field = names[i];
    if (!*(const char **)value->field && !strcaseeq(name, "none"))
        return error_set(err, -EINVAL,
                         "found '%s'; use none, TERM, INT, HUP, QUIT, USR1, USR2, URG or XCPU",
                         value->text);
    return 0;
}

static const struct config_key keys[] = {
    CONFIG_KEY(struct recovery_settings, set_down, "yes", config_bool),
    CONFIG_KEY(struct recovery_settings, power_down, "yes", config_bool),
    CONFIG_KEY(struct recovery_settings, return_to_service, "yes", config_bool),
    CONFIG_KEY(struct recovery_settings, requeue_now, "yes", config_bool),
    CONFIG_KEY(struct recovery_settings, max_quick_retries, "3", config_unsigned),
    CONFIG_KEY(struct recovery_settings, preemption, "yes", config_bool),
    CONFIG_KEY(struct recovery_settings, signal, "none", parse_signal),
    CONFIG_DURATION(struct recovery_settings, grace, "0s"),
    {0},
};

const struct config_section recovery_section = {"recovery", keys, sizeof(struct recovery_settings)};

static void set_reason(struct trouble *trouble, const char *text, const char *detail)
{
    CLEANUP(freep)
    char *whole = xasprintf("%s%s%s", text ? text : trouble->class, is_empty(detail) ? "" : ": ",
                            detail ? detail : "");
    CLEANUP(freep) char *clean = text_clean(whole, sizeof trouble->reason - 1, false);
    snprintf(trouble->reason, sizeof trouble->reason, "%s", clean);
}

bool trouble_from_event(const struct event *event, struct trouble *ret)
{
    const char *class = json_get_string(event->data, "class"),
               *kind = json_get_string(event->data, "kind");
    if (event->kind == EVENT_POWER_FAILED && json_is_true(json_object_get(event->data, "final"))) {
        *ret = (struct trouble){
            .kind = streq(class, "program")    ? TROUBLE_PROGRAM
                    : streq(class, "vanished") ? TROUBLE_VANISHED
                    : streq(class, "timeout")  ? TROUBLE_TIMEOUT
                                               : TROUBLE_POWER,
            .class = class ? class : "error",
        };
        set_reason(ret, json_get_string(event->data, "reason"), NULL);
    } else if (event->kind == EVENT_FAILED) {
        *ret = (struct trouble){.kind = TROUBLE_BOOT, .class = "boot"};
        set_reason(ret, json_get_string(event->data, "reason"), NULL);
    } else if (event->kind == EVENT_NOTICE &&
               (streq(kind, "preempt") || streq(kind, "terminate"))) {
        *ret = (struct trouble){
            .kind = TROUBLE_NOTICE,
            .class = "preempt",
            .in_usec = MIN(MAX(json_get_integer(event->data, "in_usec", 0), 0), 30 * USEC_PER_DAY)};
        set_reason(ret,
                   streq(kind, "preempt") ? "preempted by the cloud" : "the cloud will stop the VM",
                   json_get_string(event->data, "detail"));
    } else {
        return false;
    }
    return event->node;
}

bool trouble_concerns(enum trouble_kind kind, int64_t heard_usec, const struct node *node)
{
    /* A node that has gone off since, or has another boot, is another VM. */
    const struct boot *boot = node->boot;
    bool same_boot = boot && !boot->outlived && boot->admitted_usec <= heard_usec;
    if (node->off_usec > heard_usec)
        return false;
    bool booting = node->power == NODE_BOOTING, up = node->power == NODE_UP;
    switch (kind) {
    case TROUBLE_POWER:
        return booting;
    case TROUBLE_PROGRAM:
        return booting && !node_live_boot(node);
    case TROUBLE_BOOT:
        /* A node that answers the scheduler is up, whatever some agent says. */
        return same_boot && boot->stage == BOOT_FAILED && (booting || (up && node->silent));
    case TROUBLE_VANISHED:
        return booting || up;
    case TROUBLE_NOTICE:
        return same_boot && (booting || up);
    case TROUBLE_TIMEOUT:
        break;
    }
    return false;
}

bool recovery_owns(const struct node *node)
{
    return (node->down || node->drained) && node->reason &&
           after_prefix(node->reason, RECOVERY_REASON_PREFIX);
}

bool recovery_may_change(const struct node *node)
{
    return !(node->down || node->drained) || recovery_owns(node);
}

int64_t recovery_notice_delay_usec(const struct recovery_settings *settings, int64_t in_usec)
{
    return MAX(in_usec - NOTICE_MARGIN_USEC - settings->grace_usec, 0);
}
