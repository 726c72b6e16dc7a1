#include "providers/slurm/settings.h"

static const struct config_key keys[] = {
    CONFIG_KEY(struct slurm_settings, bin_dir, NULL, config_path),
    CONFIG_KEY(struct slurm_settings, conf, NULL, config_path),
    CONFIG_TIMEOUT(struct slurm_settings, timeout, "10s"),
    {0},
};

const struct config_section slurm_section = {"slurm", keys, sizeof(struct slurm_settings)};
