/* Something that happened, as the hub records it. docs/protocol.md lists the types and their data.
 */
#pragma once

#include "base/json.h"

/* From an agent. */
#define EVENT_AGENT_START "agent_start"
#define EVENT_IDENTITY "identity"
#define EVENT_CHECK "check"
#define EVENT_CHECKS_PASSED "checks_passed"
#define EVENT_READY "ready"
#define EVENT_FAILED "failed"
#define EVENT_SYSTEMD "systemd"
#define EVENT_TASK "task"
#define EVENT_IDLE "idle"
#define EVENT_IO "io"
#define EVENT_NOTICE "notice"
#define EVENT_AGENT_STOP "agent_stop"

/* From the hub. An agent cannot send these. */
#define EVENT_BOOT "boot"
#define EVENT_BOOT_END "boot_end"
#define EVENT_NODE_UP "node_up"
#define EVENT_NODE_FAILED "node_failed"
#define EVENT_RESUME "resume"
#define EVENT_SUSPEND "suspend"
#define EVENT_VM "vm"
#define EVENT_POWER_FAILED "power_failed"
#define EVENT_JOB_WAIT "job_wait"
#define EVENT_JOB_INFO "job_info"
#define EVENT_JOB_RELEASE "job_release"
#define EVENT_JOB_END "job_end"
#define EVENT_ACTION "action"

/* It borrows all that it points to. */
struct event {
    const char *type;
    int64_t at_usec;  /* the hub's wall clock */
    const char *node; /* one name, or NULL */
    const char *boot; /* or NULL */
    int64_t seq;      /* from 1 within the boot for an agent's event; 0 for the hub's own */
    const char *job;  /* or NULL */
    unsigned attempt; /* from 1; 0 if not known */
    json_t *data;     /* an object, or NULL */
};
