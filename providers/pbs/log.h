/* The logs of PBS's server, scheduler and MoM. */
#pragma once

#include "core/dialect.h"

extern const struct dialect pbs_dialect;
