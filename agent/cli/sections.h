#pragma once

#include "config/config.h"

/* Every section of muster.conf, ended by NULL: for the doctor, and for the test of the manual. */
extern const struct config_section *const all_sections[];
