#include "cli/power_providers.h"

#include "hub/power/power.h"
#include "providers/gce/compute.h"

static const struct power_provider *const providers[] = {&gce_power_provider};

int power_providers_find(struct config *config, const struct power_provider **ret,
                         struct error *err)
{
    struct power_config power;
    int r = power_config_read(config, &power, err);
    *ret = NULL;
    if (r < 0 || !power.provider || strcaseeq(power.provider, "exec"))
        return r;
    CLEANUP(strv_done) struct strv names = {0};
    for (size_t i = 0; i < ARRAY_LEN(providers); i++) {
        if (strcaseeq(power.provider, providers[i]->name)) {
            *ret = providers[i];
            return 0;
        }
        strv_add(&names, providers[i]->name);
    }
    CLEANUP(freep) char *known = strv_join(&names, ", ");
    return config_error(config, "power", NULL, "provider", err,
                        "provider: found '%s'; use one of: exec, %s", power.provider, known);
}

static int create(struct hub *hub, void **ret, struct error *err)
{
    const struct power_provider *provider;
    int r = power_providers_find(hub->config, &provider, err);
    return r < 0 || !provider ? r : power_create(hub, provider, ret, err);
}

const struct hub_module power_module = {
    .create = create,
    .destroy = power_destroy,
    .nodes_seen = power_nodes_seen,
    .command = power_command,
    .status = power_status,
};
