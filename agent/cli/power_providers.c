#include "cli/power_providers.h"

#include "cli/providers.h"
#include "hub/power/power.h"

static int create(struct hub *hub, void **ret, struct error *err)
{
    struct power_config power;
    const struct provider *provider;
    int r = power_config_read(hub->config, &power, err);
    if (r < 0 || !power_names_cloud(&power) ||
        (r = provider_find(hub->config, PROVIDER_POWER, power.provider, &provider, err)) < 0)
        return r;
    return power_create(hub, provider->power, ret, err);
}

const struct hub_module power_module = POWER_MODULE(create);
