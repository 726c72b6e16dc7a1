#include "io/log.h"

#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "base/text.h"
#include "io/clock.h"

static bool timestamps;

void log_with_timestamps(void)
{
    timestamps = true;
}

static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char own[48];
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return streq(stream, own);
}

static int send_to_journal(int priority, const char *node, const char *job, const char *message)
{
    const char *const pairs[][2] = {
        {"MESSAGE", message},
        {"PRIORITY", (char[]){(char)('0' + priority), 0}},
        {"SYSLOG_IDENTIFIER", program_invocation_short_name},
        {"MUSTER_NODE", node},
        {"MUSTER_JOB", job},
    };
    struct iovec fields[ARRAY_LEN(pairs)];
    int count = 0;
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        if (!pairs[i][1])
            continue;
        char *field = xasprintf("%s=%s", pairs[i][0], pairs[i][1]);
        fields[count++] = (struct iovec){field, strlen(field)};
    }
    int r = sd_journal_sendv(fields, count);
    for (int i = 0; i < count; i++)
        free(fields[i].iov_base);
    return r;
}

void log_about(int priority, const char *node, const char *job, const char *format, ...)
{
    if (priority == LOG_DEBUG && !streq(getenv("MUSTER_DEBUG"), "1"))
        return;

    char raw[2048];
    FORMAT_INTO(raw, format);
    CLEANUP(freep) char *message = text_clean(raw, sizeof raw, false);

    if (stderr_is_journal() && send_to_journal(priority, node, job, message) >= 0)
        return;
    const char *level = priority == LOG_WARNING ? "warning: " : "";
    if (timestamps)
        fprintf(stderr, "[%s] %s%s\n", FORMAT_TIME(clock_wall_usec()),
                priority <= LOG_ERR ? "error: " : level, message);
    else
        fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, level, message);
}
