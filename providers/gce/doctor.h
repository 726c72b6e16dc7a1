#pragma once

#include "api/doctor.h"

/* Examines the controller's token, and its access to projects and templates. It only reads. */
extern const struct doctor_provider gce_doctor;
