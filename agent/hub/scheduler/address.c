#include "hub/scheduler/address.h"

/* A job that is released before the address is set would be sent to the node's last VM. */
#define HOLD_BACK_USEC (3 * USEC_PER_SEC)

struct addresses {
    struct hub *hub;
    struct map setting; /* struct change, by node */
};

struct change {
    struct addresses *addresses;
    struct node *node;
};

static void on_set(const char *failure, void *arg)
{
    CLEANUP(freep) struct change *change = arg;
    map_remove(&change->addresses->setting, change->node->name);
    change->node->settled_usec = 0;
    if (failure && change->node->boot)
        change->node->boot->address_given = false;
    hub_look_at_nodes(change->addresses->hub);
}

static void on_event(void *self, const struct event *event)
{
    struct addresses *addresses = self;
    struct hub *hub = addresses->hub;
    bool occasion = event->kind == EVENT_BOOT || event->kind == EVENT_READY;
    struct node *node = occasion ? node_find(hub, event->node) : NULL;
    struct boot *boot = node ? node_live_boot(node) : NULL;
    if (!boot || !boot->address || boot->address_given || map_get(&addresses->setting, node->name))
        return;
    boot->address_given = true;
    node->settled_usec = clock_monotonic_usec() + HOLD_BACK_USEC;
    struct change *change = NEW(struct change);
    *change = (struct change){addresses, node};
    map_put(&addresses->setting, node->name, change);
    hub_act(hub,
            &(struct scheduler_action){SCHEDULER_SET_ADDRESS, node->name, .text = boot->address},
            on_set, change);
}

static int create(struct hub *hub, void **ret, struct error *err)
{
    if (hub->settings.set_address && !hub->scheduler->act)
        return config_error(hub->config, "hub", NULL, "set_address", err,
                            "%s learns addresses by itself; remove set_address",
                            hub->scheduler->name);
    if (!hub->settings.set_address || hub->settings.mode == HUB_OBSERVE)
        return 0;
    struct addresses *addresses = NEW(struct addresses);
    addresses->hub = hub;
    *ret = addresses;
    return 0;
}

static void destroy(void *self)
{
    map_done(&((struct addresses *)self)->setting, free);
    free(self);
}

const struct hub_module address_module = {.create = create, .destroy = destroy, .event = on_event};
