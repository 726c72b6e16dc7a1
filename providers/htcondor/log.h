/* HTCondor's daemon logs and job event logs, and the output of `condor_q -better-analyze`. */
#pragma once

#include "api/dialect.h"

extern const struct dialect htcondor_dialect;
