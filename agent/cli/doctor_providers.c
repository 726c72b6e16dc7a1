#include "cli/doctor.h"
#include "providers/htcondor/htcondor.h"
#include "providers/pbs/pbs.h"
#include "providers/slurm/doctor/doctor.h"

const struct doctor_provider *const doctor_schedulers[] = {
    &slurm_doctor,
    &htcondor_doctor,
    &pbs_doctor,
    NULL,
};

const struct doctor_provider *doctor_provider_find(const struct doctor_provider *const *providers,
                                                   const char *name)
{
    while (*providers && !strcaseeq((*providers)->name, name))
        providers++;
    return *providers;
}
