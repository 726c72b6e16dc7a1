/* Follows the log files in one directory as they grow. The directory may appear later, and files
 * may be added, rotated or cut short. What was there at the start is skipped. */
#pragma once

#include "io/loop.h"

/* Longer lines are passed in pieces. */
#define FOLLOW_LINE_LIMIT 16384

struct follower;
typedef void follow_line_fn(const char *file, const char *line, void *arg);

/* Only regular files whose name passes `wanted` are read. each must not free the follower. */
struct follower *follower_new(sd_event *loop, const char *directory,
                              bool (*wanted)(const char *file), follow_line_fn *each, void *arg);
void follower_free(struct follower *follower);
