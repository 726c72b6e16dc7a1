/* What /proc says of a process. */
#pragma once

#include "base/base.h"

/* When the process began, in clock ticks, which tells it from a later one with its pid.
 * 0 if it has ended. */
int64_t process_birth(pid_t pid);
