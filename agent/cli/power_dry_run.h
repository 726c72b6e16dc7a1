#pragma once

#include "api/power.h"
#include "proto/power.h"

/* Prints the first requests that the hub would make to the cloud, given the VMs that are there now
 * and a scheduler that agrees. It only reads. -EINVAL is bad configuration. */
int power_dry_run(struct config *config, const struct power_provider *provider,
                  const struct power_request *request, struct error *err);
