/* Logs go to the journal when systemd connected stderr to it, and to stderr otherwise.
 * Control characters are replaced. MUSTER_DEBUG=1 turns on debug lines. */
#pragma once

#include <syslog.h>

#include "base/base.h"

/* node and job become the journal fields MUSTER_NODE and MUSTER_JOB; either may be NULL. */
void log_about(int priority, const char *node, const char *job, const char *format, ...)
    PRINTF(4, 5);

#define log_error(...) log_about(LOG_ERR, NULL, NULL, __VA_ARGS__)
#define log_warning(...) log_about(LOG_WARNING, NULL, NULL, __VA_ARGS__)
#define log_info(...) log_about(LOG_INFO, NULL, NULL, __VA_ARGS__)
#define log_debug(...) log_about(LOG_DEBUG, NULL, NULL, __VA_ARGS__)

/* For daemons: lines on stderr begin with the time. */
void log_with_timestamps(void);
