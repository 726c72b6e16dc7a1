#include "plan/input/jobcomp.h"

bool jobcomp_is_line(const char *line)
{
    return after_prefix(line, "JobId=") && strstr(line, " UserId=");
}

/* A value ends at a space, except the one between a date and its time. */
static char *end_of_value(char *value)
{
    char *end = strchrnul(value, ' ');
    while (*end && end[1] && end[1 + strcspn(end + 1, "= ")] != '=')
        end = strchrnul(end + 1, ' ');
    return end;
}

static char *find_value(char *from, const char *key)
{
    char *at = strstr(from, key);
    return at ? at + strlen(key) : NULL;
}

void jobcomp_record(char *line, char id[FORMAT_SIZE], struct record *ret)
{
    static const char *const keys[FIELD_COUNT] = {
        [FIELD_STATE] = " JobState=",        [FIELD_PARTITION] = " Partition=",
        [FIELD_START] = " StartTime=",       [FIELD_END] = " EndTime=",
        [FIELD_NODE_LIST] = " NodeList=",    [FIELD_NODES] = " NodeCnt=",
        [FIELD_CPUS] = " ProcCnt=",          [FIELD_SUBMIT] = " SubmitTime=",
        [FIELD_ELIGIBLE] = " EligibleTime=",
    };
    /* The job's name comes before its state, and may hold anything. */
    char *rest = line;
    for (char *at = line; (at = strstr(at + 1, keys[FIELD_STATE]));)
        rest = at;
    char *values[FIELD_COUNT] = {
        [FIELD_ID] = find_value(line, "JobId="), [FIELD_USER] = find_value(line, " UserId=")};
    for (int field = 0; field < FIELD_COUNT; field++)
        if (keys[field])
            values[field] = find_value(rest, keys[field]);

    const char *job = find_value(rest, " ArrayJobId=") ?: find_value(rest, " HetJobId=");
    const char *task = find_value(rest, " ArrayTaskId=") ?: find_value(rest, " HetJobOffset=");
    if (job && task) {
        snprintf(id, FORMAT_SIZE, "%u_%u", (unsigned)strtoul(job, NULL, 10),
                 (unsigned)strtoul(task, NULL, 10));
        values[FIELD_ID] = id;
    }
    *ret = (struct record){0};
    for (int field = 0; field < FIELD_COUNT; field++)
        if ((ret->fields[field] = values[field]))
            *end_of_value(values[field]) = '\0';
    if (values[FIELD_USER])
        *strchrnul(values[FIELD_USER], '(') = '\0';
}
