/* EC2 as its instances see it, through IMDSv2 alone. */
#pragma once

#include "api/cloud.h"

extern const struct cloud ec2_cloud;
