/* Google Compute Engine's parts. */
#pragma once

#include "api/cloud.h"
#include "api/doctor.h"
#include "api/power.h"

extern const struct cloud gce_cloud;
extern const struct power_provider gce_power_provider;
extern const struct doctor_provider gce_doctor;
