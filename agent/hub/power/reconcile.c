/* VMs that the scheduler takes for off, and nodes that it takes for on and that have no VM. */
#include "hub/power/table.h"
#include "io/log.h"

/* A call that is on its way takes far less. */
#define LOST_AFTER_USEC (3 * USEC_PER_SEC)

static bool is_parked(const struct power_node *node)
{
    return node->set && !node->twin && node->set->on_suspend != VM_DELETE &&
           (node->vm.state == VM_STOPPED || node->vm.state == VM_SUSPENDED);
}

static enum stray judge(const struct power_table *table, const struct power_node *node)
{
    bool has_vm = node->vm.ours && node->vm.state != VM_ABSENT;
    if (node->intent.wish != WISH_NONE)
        return node->intent.source == BY_RECONCILE ? STRAY_ORPHAN : STRAY_NO;
    if (node->order)
        return STRAY_NO;
    if (node->twin || node->power == NODE_OFF)
        return has_vm && !is_parked(node) ? STRAY_ORPHAN : STRAY_NO;
    if (node->power == NODE_STOPPING || !node->set || (!table->listed_usec && !node->gone))
        return STRAY_NO;
    return has_vm && (vm_is_live(&node->vm) || node->vm.state == VM_STOPPING) ? STRAY_NO
                                                                              : STRAY_MISSING;
}

const char *power_stray_note(const struct power_table *table, const struct power_node *node)
{
    if (node->stray == STRAY_MISSING)
        return node->vm.ours && node->vm.state != VM_ABSENT ? "its VM is stopped"
                                                            : "no VM with this cluster's label";
    if (node->intent.wish == WISH_DOWN)
        return "being removed";
    if (node->twin && node->power != NODE_OFF)
        return "a second VM with the name of a node in use; it is left alone meanwhile";
    if (table->observe)
        return "kept, since [hub] mode = observe";
    if (!table->config.delete_orphans)
        return "kept, since [power] delete_orphans = no";
    return table->listing_problem ? "kept until a listing is whole"
                                  : "to be removed after [power] orphan_grace";
}

static void remove_if_due(struct power_table *table, struct power_node *node, struct moment now)
{
    if (!table->config.delete_orphans || table->observe || node->power != NODE_OFF ||
        node->intent.wish != WISH_NONE || !table->listed_usec || table->listing_problem ||
        now.wall_usec - node->stray_usec < table->config.orphan_grace_usec)
        return;
    log_about(LOG_NOTICE, node->vm.name, NULL, "%s: removing the VM in %s, an orphan for %s",
              node->vm.name, node->vm.zone, FORMAT_DURATION(now.wall_usec - node->stray_usec));
    power_set_intent(table, node,
                     (struct intent){.wish = WISH_DOWN,
                                     .verb = POWER_SUSPEND,
                                     .source = BY_RECONCILE,
                                     .asked_usec = now.wall_usec,
                                     .heard_usec = now.usec,
                                     .announced = true});
}

/* Only a VM that was seen to go fails its node. One that was never seen may just lack the label, or
 * lie in another project, and be running jobs. */
static void fail_if_gone(struct power_table *table, struct power_node *node, struct moment now)
{
    if (!node->gone || node->looked_usec < node->seen_usec)
        return;
    CLEANUP(freep)
    char *reason = xasprintf("the VM in %s was %s", node->vm.zone,
                             node->vm.ours && node->vm.state != VM_ABSENT ? "stopped" : "deleted");
    power_node_fail(table, node,
                    &(struct power_failure){"vanished", reason, node->vm.zone, 0, false}, now);
}

/* A call is lost with the hub down and the disk full, and stays behind at a takeover. A VM that
 * runs may be booting for such a call, unless it is from before the node was last off. */
bool power_lacks_request(const struct power_table *table, const struct power_node *node,
                         struct moment now)
{
    const struct vm *vm = &node->vm;
    return table->sole_resumer && node->set && !node->twin && node->intent.wish == WISH_NONE &&
           node->booting_usec > node->failed_usec &&
           now.usec - node->booting_usec < table->config.request_lifetime_usec &&
           (!vm_is_live(vm) || (vm->ours && vm->started_usec == node->leftover_usec));
}

void power_find_lost_resume(const struct power_table *table, struct moment now,
                            struct power_request *ret)
{
    *ret = (struct power_request){.verb = POWER_RESUME, .inferred = true};
    const struct power_node *node;
    MAP_FOREACH(node, &table->nodes) {
        if (!table->listed_usec || node->doubt || !power_lacks_request(table, node, now) ||
            node->looked_usec - node->booting_usec < LOST_AFTER_USEC)
            continue;
        strv_add(&ret->nodes, node->vm.name);
        ret->at_usec = MAX(ret->at_usec, now.wall_usec - (now.usec - node->booting_usec));
        /* It must count as the latest, also after a power cycle that the hub did not see. */
        if (node->request_usec <= now.wall_usec)
            ret->at_usec = MAX(ret->at_usec, node->request_usec + 1);
    }
}

void power_reconcile(struct power_table *table, struct moment now)
{
    struct power_node *node;
    MAP_FOREACH(node, &table->nodes) {
        if (!node->looked_usec || node->doubt)
            continue;
        if (!node->set || node->twin || node->power == NODE_OFF || node->power == NODE_STOPPING)
            node->gone = false;
        enum stray stray = judge(table, node);
        if (stray != node->stray) {
            node->stray = stray;
            node->stray_usec = now.wall_usec;
            table->changed = true;
        }
        if (stray == STRAY_ORPHAN)
            remove_if_due(table, node, now);
        else if (stray == STRAY_MISSING && !power_lacks_request(table, node, now))
            fail_if_gone(table, node, now);
    }
}
