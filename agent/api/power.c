#include "api/power.h"

const char *const vm_verb_names[] = {"create", "start", "resume",  "reset",
                                     "delete", "stop",  "suspend", NULL};

static const struct config_key keys[] = {
    CONFIG_KEY(struct power_config, provider, NULL, config_name),
    CONFIG_KEY(struct power_config, resume, NULL, config_command),
    CONFIG_KEY(struct power_config, suspend, NULL, config_command),
    CONFIG_KEY(struct power_config, resume_fail, NULL, config_command),
    CONFIG_DURATION(struct power_config, rest, "2m"),
    CONFIG_KEY(struct power_config, drain_resting, "yes", config_bool),
    CONFIG_DURATION(struct power_config, retry_for, "2m"),
    CONFIG_DURATION(struct power_config, request_lifetime, "1h"),
    CONFIG_DURATION(struct power_config, reconcile, "30s"),
    CONFIG_KEY(struct power_config, delete_orphans, "no", config_bool),
    CONFIG_DURATION(struct power_config, orphan_grace, "10m"),
    {0},
};

const struct config_section power_section = {"power", keys, sizeof(struct power_config)};

static int check_program(struct config *config, const char *key, const struct strv *command,
                         bool exec, bool needed, struct error *err)
{
    if (!command->count && exec && needed)
        return config_error(config, "power", NULL, "provider", err,
                            "provider = exec needs the site's program; add %s = PATH", key);
    if (!command->count)
        return 0;
    if (!exec)
        return config_error(config, "power", NULL, key, err,
                            "%s is run only with provider = exec; set that, or remove the line",
                            key);
    const char *name = basename(command->items[0]);
    if (streq(name, "muster") || streq(name, "muster-resume") || streq(name, "muster-suspend") ||
        streq(name, "muster-resume-fail"))
        return config_error(config, "power", NULL, key, err,
                            "%s would run Muster itself for ever; name the site's own program",
                            key);
    return 0;
}

int power_config_read(struct config *config, struct power_config *ret, struct error *err)
{
    int r = config_read(config, &power_section, NULL, ret, err);
    if (r < 0)
        return r;
    bool exec = strcaseeq(ret->provider, "exec");
    if ((r = check_program(config, "resume", &ret->resume, exec, true, err)) < 0 ||
        (r = check_program(config, "suspend", &ret->suspend, exec, true, err)) < 0 ||
        (r = check_program(config, "resume_fail", &ret->resume_fail, exec, false, err)) < 0)
        return r;
    if (ret->reconcile_usec < USEC_PER_SEC)
        return config_error(config, "power", NULL, "reconcile", err,
                            "reconcile is too short; give at least 1s");
    if (ret->request_lifetime_usec < USEC_PER_SEC)
        return config_error(config, "power", NULL, "request_lifetime", err,
                            "request_lifetime is too short; give at least 1s");
    return 0;
}
