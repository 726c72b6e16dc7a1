#include "cli/power_providers.h"

#include "cli/providers.h"
#include "hub/power/power.h"

int power_providers_find(struct config *config, const struct power_provider **ret,
                         struct error *err)
{
    struct power_config power;
    int r = power_config_read(config, &power, err);
    const struct provider *found = NULL;
    if (r >= 0 && power.provider)
        r = provider_find(config, PROVIDER_POWER, power.provider, &found, err);
    *ret = found ? found->power : NULL;
    return r;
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
    .polled = power_nodes_seen,
    .command = power_command,
    .status = power_status,
};
