#include "config/hub.h"

#include "proto/gate.h"
#include "proto/wire.h"

static const char *const mode_names[] = {"active", "observe", NULL};

static int parse_listen(const struct config_value *value, struct error *err)
{
    return text_to_address(value->text, WIRE_PORT, value->field, err);
}

static const struct config_key keys[] = {
    CONFIG_KEY(struct hub_settings, listen, "0.0.0.0:6840", parse_listen),
    CONFIG_KEY(struct hub_settings, socket, HUB_SOCKET_DEFAULT, config_path),
    CONFIG_KEY(struct hub_settings, state_dir, "/var/lib/muster", config_path),
    CONFIG_CHOICE(struct hub_settings, mode, "active", mode_names),
    CONFIG_KEY(struct hub_settings, partitions, NULL, config_list),
    CONFIG_DURATION(struct hub_settings, max_wait, "1h"),
    CONFIG_DURATION(struct hub_settings, heartbeat, "30s"),
    CONFIG_KEY(struct hub_settings, max_connections, "2048", config_unsigned),
    CONFIG_KEY(struct hub_settings, set_address, "no", config_bool),
    {0},
};

const struct config_section hub_section = {"hub", keys, sizeof(struct hub_settings)};

int hub_settings_read(struct config *config, struct hub_settings *ret, struct error *err)
{
    if (config_read(config, &hub_section, NULL, ret, err) < 0)
        return -EINVAL;
    if (ret->max_wait_usec < USEC_PER_SEC || ret->max_wait_usec > GATE_CAP_DEFAULT_USEC)
        return config_error(config, "hub", NULL, "max_wait", err, "max_wait is %s; give 1s to 1h",
                            FORMAT_DURATION(ret->max_wait_usec));
    if (ret->heartbeat_usec < USEC_PER_SEC)
        return config_error(config, "hub", NULL, "heartbeat", err,
                            "heartbeat is %s; give 1s or more",
                            FORMAT_DURATION(ret->heartbeat_usec));
    if (ret->max_connections < 16)
        return config_error(config, "hub", NULL, "max_connections", err,
                            "max_connections is %u; give 16 or more", ret->max_connections);
    return 0;
}
