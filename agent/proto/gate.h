/* The lines between a gate and the hub; docs/protocol.md describes them. This runs inside
 * slurmctld, so it uses only libc, never blocks, and never aborts. */
#pragma once

#include "base/base.h"

#define GATE_VERSION 1
#define HUB_SOCKET_DEFAULT "/run/muster/hub.sock"
#define GATE_LINE_LIMIT (256 * 1024)

/* The hub speaks at least this often, so that a gate can tell a hub that hangs. */
#define GATE_PING_USEC (250 * USEC_PER_MSEC)

/* The longest wait, whatever the hub says. */
#define GATE_CAP_DEFAULT_USEC USEC_PER_HOUR

/* How long after the hub's last word this job's hold ends: 3 to 4.5 s. Holds end spread out, since
 * a hub that goes may mean a controller that is shutting down, which loses jobs released into it.
 */
static inline int64_t gate_patience_usec(uint32_t job)
{
    return 3 * USEC_PER_SEC + (job * UINT32_C(2654435761)) % 1500 * USEC_PER_MSEC;
}

/* A non-blocking connection to a hub that runs as root or as this user; or a negative errno. */
int gate_connect(const char *path);

/* The "wait" line, ended by a newline, for the job that a PrologSlurmctld environment describes.
 * NULL if the environment names no job, or memory has run out. */
char *gate_wait_line(char *const *environment, bool held, int64_t allocated_wall_usec,
                     uint32_t *ret_job, unsigned *ret_attempt);

enum gate_order { GATE_OTHER, GATE_RELEASE, GATE_DROP };

/* Reads one line from the hub, given without its newline. */
enum gate_order gate_parse_order(const char *line, uint32_t *ret_job, unsigned *ret_attempt);
