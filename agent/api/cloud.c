#include "api/cloud.h"

#include <time.h>

void cloud_set(char **field, const char *text)
{
    if (!text)
        return;
    CLEANUP(freep) char *copy = xstrdup(text);
    const char *trimmed = text_trim(copy);
    if (*trimmed)
        replace_string(field, trimmed);
}

void cloud_set_setting(struct cloud_identity *identity, const char *name, const char *value)
{
    if (strcaseeq(name, CLOUD_SETTING_HUB))
        cloud_set(&identity->hub, value);
    else if (strcaseeq(name, CLOUD_SETTING_NODE_NAME))
        cloud_set(&identity->node_name, value);
    else if (strcaseeq(name, CLOUD_SETTING_OPTIONS))
        cloud_set(&identity->options, value);
}

void cloud_identity_done(struct cloud_identity *identity)
{
    free(identity->name);
    free(identity->resource);
    free(identity->instance_id);
    free(identity->project);
    free(identity->zone);
    free(identity->machine_type);
    free(identity->image);
    free(identity->address);
    free(identity->hub);
    free(identity->node_name);
    free(identity->options);
    *identity = (struct cloud_identity){0};
}

bool cloud_parse_time(const char *text, const char *format, int64_t *ret_usec)
{
    struct tm parts = {0};
    if (!text || !strptime(text, format, &parts))
        return false;
    *ret_usec = timegm(&parts) * USEC_PER_SEC;
    return true;
}

int64_t cloud_time_until(const struct cloud_reading *reading, const char *text, const char *format)
{
    int64_t at_usec;
    return cloud_parse_time(text, format, &at_usec) ? MAX(at_usec - reading->now_usec, 0) : -1;
}
