/* The logs of PBS's server, scheduler and MoM. */
#pragma once

#include "api/dialect.h"

extern const struct dialect pbs_dialect;
