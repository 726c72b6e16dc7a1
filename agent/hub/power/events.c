#include "hub/power/events.h"

json_t *power_failure_data(const char *class, const char *reason, bool final)
{
    return must(json_pack("{ss so sb}", "class", class, "reason",
                          json_text(reason, POWER_REASON_LIMIT), "final", final));
}

struct event power_call_event(enum power_verb verb, const char *node, int64_t at_usec)
{
    struct event event = {.kind = verb == POWER_RESUME ? EVENT_RESUME : EVENT_SUSPEND,
                          .at_usec = at_usec,
                          .node = node};
    if (verb == POWER_RESUME_FAIL) {
        event.kind = EVENT_POWER_FAILED;
        event.data = power_failure_data("timeout", "not up within ResumeTimeout", true);
    }
    return event;
}

void power_status_add(json_t *status, const char *list, json_t *item)
{
    if (!json_is_array(json_object_get(status, list)))
        json_object_set_new(status, list, json_array());
    json_array_append_new(json_object_get(status, list), item);
}
