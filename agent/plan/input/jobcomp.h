/* The log of Slurm's JobCompType=jobcomp/filetxt: a line of KEY=VALUE for each run of a job. */
#pragma once

#include "plan/input/record.h"

bool jobcomp_is_line(const char *line);

/* Cuts the line up. id is room for an array task's or a heterogeneous job's. */
void jobcomp_record(char *line, char id[FORMAT_SIZE], struct record *ret);
