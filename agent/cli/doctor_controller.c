/* muster doctor: what it examines beyond muster-agent's. */
#include "api/power.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "cli/sections.h"
#include "config/hub.h"
#include "doctor/examine.h"
#include "providers/exec/doctor.h"
#include "providers/gce/doctor.h"
#include "providers/slurm/gate/settings.h"
#include "report/settings.h"

static const struct doctor_provider *const power_providers[] = {
    &exec_doctor,
    &gce_doctor,
    NULL,
};

/* Also those that nothing uses yet, and with or without a name. */
static void check_sections(struct doctor *doctor)
{
    for (const struct config_section *const *section = all_sections; *section; section++) {
        CLEANUP(freep) void *fields = xcalloc(1, (*section)->size);
        CLEANUP(strv_done) struct strv names = {0};
        config_names(doctor->config, (*section)->name, &names);
        doctor_read(doctor, *section, NULL, fields);
        STRV_FOREACH(name, &names)
            doctor_read(doctor, *section, name, fields);
    }
}

static void check_prologs(struct doctor *doctor)
{
    struct gate_settings gate;
    if (!doctor_read(doctor, &gate_section, NULL, &gate))
        return;
    STRV_FOREACH(prolog, &gate.prolog) {
        CLEANUP(strv_done) struct strv argv = {0};
        struct error err;
        if (gate_prolog_argv(prolog, &argv, &err) >= 0)
            continue;
        config_blame(doctor->config, "gate", NULL, "prolog", &err);
        doctor_bad_config(doctor, &err);
    }
}

/* NULL if there is none, or after reporting a fault. */
static const struct doctor_provider *power_provider(struct doctor *doctor)
{
    struct power_config power;
    struct error err;
    if (power_config_read(doctor->config, &power, &err) < 0) {
        doctor_bad_config(doctor, &err);
        return NULL;
    }
    const struct doctor_provider *found = doctor_provider_find(power_providers, power.provider);
    if (found || !power.provider)
        return found;
    CLEANUP(strv_done) struct strv known = {0};
    for (size_t i = 0; power_providers[i]; i++)
        strv_add(&known, power_providers[i]->name);
    CLEANUP(freep) char *names = strv_join(&known, ", ");
    error_format(&err, "provider: found '%s'; use one of: %s", power.provider, names);
    config_blame(doctor->config, "power", NULL, "provider", &err);
    doctor_bad_config(doctor, &err);
    return NULL;
}

static void check_config(struct doctor *doctor)
{
    check_sections(doctor);
    check_prologs(doctor);
    struct hub_settings hub;
    struct report_settings report;
    struct error err;
    if (report_settings_read(doctor->config, &report, &err) < 0)
        doctor_bad_config(doctor, &err);
    if (hub_settings_read(doctor->config, &hub, &err) < 0)
        doctor_bad_config(doctor, &err);
    const struct doctor_provider *power = power_provider(doctor);
    if (doctor->role != DOCTOR_CONTROLLER)
        return;
    if (power && power->check_config)
        power->check_config(doctor);
    if (doctor->cluster.auth == CLUSTER_AUTH_IDENTITY && (!power || power == &exec_doctor)) {
        error_format(
            &err, "auth = identity needs a cloud as [power] provider; set one, or use auth = key");
        config_blame(doctor->config, "cluster", NULL, "auth", &err);
        doctor_bad_config(doctor, &err);
    }
}

static void examine(struct doctor *doctor, const struct doctor_provider *scheduler)
{
    examine_hub_begin(doctor);
    if (scheduler && scheduler->controller)
        scheduler->controller(doctor);
    examine_hub(doctor);
    const struct doctor_provider *power = power_provider(doctor);
    if (power && power->controller)
        power->controller(doctor);
}

int command_doctor(int argc, char **argv)
{
    return doctor_main(argc, argv, &(struct doctor_controller){check_config, examine});
}
