/* One line from a gate, as docs/protocol.md has them. */
#pragma once

#include "hub/model/job.h"

enum gate_line_kind {
    GATE_LINE_UNKNOWN,
    GATE_LINE_HELLO,
    GATE_LINE_STATE,
    GATE_LINE_WAIT,
    GATE_LINE_GONE
};

struct gate_line {
    enum gate_line_kind kind;
    bool plugin;       /* hello */
    const char *state; /* "nudge", "hold" or "standby"; static */
    /* For gone: the job, its attempt, and as the allocation, when it went (0 if not given). */
    struct gate_wait wait;
};

/* Changes line, and points into it. False for a known line that is malformed. */
bool gate_line_parse(char *line, struct gate_line *ret);
