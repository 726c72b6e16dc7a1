#pragma once

#include "api/doctor.h"

/* Examines the site's own power programs. */
extern const struct doctor_provider exec_doctor;
