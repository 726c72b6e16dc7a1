#include "config/cluster.h"

static const char *const auth_names[] = {"key", "identity", NULL};

static const struct config_key keys[] = {
    CONFIG_KEY(struct cluster_config, name, NULL, config_name),
    CONFIG_KEY(struct cluster_config, scheduler, "slurm", config_name),
    CONFIG_CHOICE(struct cluster_config, auth, "key", auth_names),
    CONFIG_KEY(struct cluster_config, key_file, "/etc/muster/key", config_path),
    CONFIG_KEY(struct cluster_config, munge_key_file, NULL, config_path),
    {0},
};

const struct config_section cluster_section = {"cluster", keys, sizeof(struct cluster_config)};

int cluster_key_load(const struct cluster_config *cluster, struct key *ret, struct error *err)
{
    if (cluster->munge_key_file)
        return key_from_munge(cluster->munge_key_file, ret, err);
    return key_load(cluster->key_file, ret, err);
}
