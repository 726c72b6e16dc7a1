#include "hub/model/node.h"

#include "hub/hub.h"
#include "io/log.h"

/* After a longer gap between looks, nobody knows when a node came up. */
#define WATCHING_USEC (3 * USEC_PER_SEC)
#define REASON_LIMIT 400

struct node *node_find(const struct hub *hub, const char *name)
{
    return map_get(&hub->nodes, name);
}

struct node *node_find_or_add(struct hub *hub, const char *name)
{
    struct node *node = node_find(hub, name);
    if (!node) {
        node = NEW(struct node);
        node->name = xstrdup(name);
        map_put(&hub->nodes, name, node);
    }
    return node;
}

static void boot_free(struct boot *boot)
{
    if (!boot)
        return;
    key_wipe(&boot->key);
    free(boot->instance_id);
    free(boot->address);
    free(boot->identity);
    free(boot);
}

void node_free(void *arg)
{
    struct node *node = arg;
    boot_free(node->boot);
    free(node->name);
    free(node->state);
    free(node->reason);
    free(node->failure);
    free(node);
}

struct boot *node_live_boot(const struct node *node)
{
    return node->boot && !node->boot->outlived && !node->boot->shut_down ? node->boot : NULL;
}

static void emit_about(struct hub *hub, const struct node *node, enum event_kind kind,
                       int64_t at_usec, json_t *data)
{
    const struct boot *boot = node_live_boot(node);
    hub_emit(hub, &(struct event){.kind = kind,
                                  .at_usec = at_usec,
                                  .node = node->name,
                                  .boot = boot ? boot->id : NULL,
                                  .data = data});
}

void node_end_boot(struct hub *hub, struct node *node, const char *why)
{
    if (!node->boot)
        return;
    hub_emit(hub, &(struct event){.kind = EVENT_BOOT_END,
                                  .node = node->name,
                                  .boot = node->boot->id,
                                  .data = json_pack("{s:s}", "why", why)});
    boot_free(TAKE(node->boot));
}

void node_failed(struct hub *hub, struct node *node, const char *class, const char *reason)
{
    if (node->failure)
        return;
    node->failure = text_clean(reason, REASON_LIMIT, false);
    node->pushed_usec = 0;
    log_about(LOG_WARNING, node->name, NULL, "%s failed: %s", node->name, node->failure);
    emit_about(hub, node, EVENT_NODE_FAILED, 0,
               json_pack("{s:s, s:s}", "class", class, "reason", node->failure));
}

static void set_power(struct node *node, enum node_power power, int64_t looked_usec)
{
    if (node->power == power && node->changed_usec)
        return;
    if (node->boot && power != NODE_UP &&
        (node->boot->seen_up || (power != NODE_BOOTING && node->changed_usec)))
        node->boot->outlived = true;
    if (power == NODE_BOOTING)
        replace_string(&node->failure, NULL);
    if (node->changed_usec && (power == NODE_OFF || power == NODE_STOPPING))
        node->off_usec = looked_usec;
    node->power = power;
    node->changed_usec = looked_usec;
    node->up_by_push = false;
}

static void note_up(struct hub *hub, struct node *node, bool was_up, int64_t looked_usec)
{
    bool watching = hub->nodes_seen_usec && looked_usec - hub->nodes_seen_usec < WATCHING_USEC;
    struct boot *boot = node_live_boot(node);
    /* A new boot's push outweighs an old "up", but adds nothing to one that a poll has just seen.
     */
    bool outdated = boot && !boot->seen_up && (!watching || hub->scheduler->request_cycle);
    bool pushed = node->pushed_usec && (!was_up || outdated);
    if (!was_up || pushed) {
        node->up_by_push = pushed;
        replace_string(&node->failure, NULL);
    }
    if (boot)
        boot->seen_up = true;
    node->pushed_usec = 0;
    if (!pushed && (was_up || !watching))
        return;
    node->came_up_wall_usec = clock_to_wall_usec(looked_usec);
    emit_about(hub, node, EVENT_NODE_UP, node->came_up_wall_usec,
               json_pack("{s:s}", "by", pushed ? "push" : "poll"));
}

static void update_text(char **field, const char *text)
{
    if (!streq(*field, text))
        replace_string(field, text);
}

/* Some schedulers go on showing a VM that is gone, under the name that a new one has taken. */
static bool predates_boot(const struct node *node, const struct scheduler_node *seen)
{
    const struct boot *boot = node_live_boot(node);
    return seen->power == NODE_UP && seen->heard_usec && boot && boot->has_key && !boot->seen_up &&
           seen->heard_usec < clock_to_wall_usec(boot->kernel_usec);
}

/* A scheduler that does not power nodes up shows one as off until its daemon has joined. */
static enum node_power power_of(const struct hub *hub, const struct node *node,
                                enum node_power shown)
{
    bool joining = hub->scheduler->request_cycle && node->pushed_usec;
    return shown == NODE_OFF && joining ? NODE_BOOTING : shown;
}

void nodes_update(struct hub *hub, const struct scheduler_node *seen, int64_t looked_usec)
{
    struct node *node = node_find_or_add(hub, seen->name);
    bool was_up = node->power == NODE_UP && !node->down;
    bool went_down = seen->down && !node->down && node->listed;
    bool was_booting = node->power == NODE_BOOTING;
    if (node->down && !seen->down)
        replace_string(&node->failure, NULL);
    node->listed = true;
    node->listed_usec = looked_usec;
    node->down = seen->down;
    node->drained = seen->drained;
    node->rebooting = seen->rebooting;
    node->silent = seen->silent;
    node->cpus = seen->cpus;
    node->gpus = seen->gpus;
    node->memory_mb = seen->memory_mb;
    update_text(&node->state, seen->state);
    update_text(&node->reason, seen->reason);
    if (went_down && was_booting)
        node_failed(hub, node, "scheduler", seen->reason ? seen->reason : "the node was set down");
    set_power(node, predates_boot(node, seen) ? NODE_BOOTING : power_of(hub, node, seen->power),
              looked_usec);
    if (node->power == NODE_UP && !node->down)
        note_up(hub, node, was_up, looked_usec);
}

void nodes_update_unlisted(struct hub *hub, int64_t looked_usec)
{
    struct node *node;
    MAP_FOREACH(node, &hub->nodes) {
        if (node->listed_usec == looked_usec)
            continue;
        node->listed = false;
        set_power(node, power_of(hub, node, NODE_OFF), looked_usec);
    }
}
