#include "plan/input/swf.h"

#define SEPARATORS " \t,;"
#define VALUE_LIMIT 4e9

enum {
    NUMBER,
    SUBMIT,
    WAIT,
    RUN,
    PROCESSORS,
    REQUESTED_PROCESSORS = 7,
    STATUS = 10,
    USER,
    PARTITION = 15,
    COLUMNS = 18,
};

static void read_setting(const char *line, const char *key, int64_t *ret)
{
    const char *value = after_prefix(line + strspn(line, "; \t"), key);
    double number = value ? strtod(value, NULL) : 0;
    if (number > 0 && number < VALUE_LIMIT)
        *ret = (int64_t)number;
}

void swf_take_comment(struct swf_header *header, const char *line)
{
    read_setting(line, "UnixStartTime:", &header->start_time);
    read_setting(line, "MaxNodes:", &header->max_nodes);
    read_setting(line, "MaxProcs:", &header->max_procs);
}

enum skip swf_read(const struct swf_header *header, const char *line, struct swf_job *ret)
{
    double values[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        char *end;
        line += strspn(line, SEPARATORS);
        values[i] = strtod(line, &end);
        if (end == line || (*end && !strchr(SEPARATORS, *end)))
            return SKIP_BAD_FIELDS;
        /* Columns that are not read, such as memory, may well be larger. */
        if (!(values[i] >= 0 && values[i] < VALUE_LIMIT))
            values[i] = -1;
        line = end;
    }
    /* A job that was swapped out has a line for each stretch, beside the one for the whole. */
    if (values[STATUS] >= 2 && values[STATUS] <= 4)
        return SKIP_STEP;
    double processors = values[PROCESSORS] > 0 ? values[PROCESSORS] : values[REQUESTED_PROCESSORS];
    if (values[RUN] < 1 || processors < 1)
        return SKIP_NEVER_RAN;
    if (values[SUBMIT] < 0)
        return SKIP_BAD_TIME;
    *ret = (struct swf_job){.job = {.arrived = header->start_time + (int64_t)values[SUBMIT],
                                    .id = (uint64_t)MAX(values[NUMBER], 0),
                                    .waited = (uint32_t)MAX(values[WAIT], 0),
                                    .ran = (uint32_t)values[RUN],
                                    .cpus = (uint32_t)processors}};
    snprintf(ret->user, sizeof ret->user, "%" PRId64, (int64_t)values[USER]);
    if (values[PARTITION] >= 0)
        snprintf(ret->partition, sizeof ret->partition, "%" PRId64, (int64_t)values[PARTITION]);
    return SKIP_NONE;
}
