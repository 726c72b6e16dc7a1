/* Registration by the cloud's signed identity. */
#include "hub/power/power.h"

#define CLOCK_SLACK_USEC (2 * USEC_PER_SEC) /* a token gives whole seconds */
#define CLAIM_LIMIT 4096

struct claim {
    char key[32];
    struct power *power;
    struct power_node *node;
    int64_t boot_usec;
    struct vm expected, signed_vm;
    char *audience, *stated_id;
    identity_done_fn *done;
    void *arg;
};

const char *power_identity_unexpected(const struct power_node *node, enum node_power power,
                                      int64_t released_usec, bool *retry)
{
    *retry = false;
    const struct intent *intent = node ? &node->intent : NULL;
    if (!intent || intent->wish != WISH_UP || !intent->boot_usec)
        return "the hub expects no boot of this node";
    if (power == NODE_UP || released_usec > intent->heard_usec)
        return "the node is already open to jobs";
    if (intent->booted)
        return NULL;
    const struct power_order *order = intent->ordered ? node->order : NULL;
    if (!order || !vm_verb_boots(order->order.verb))
        return "the hub expects no boot of this node";
    /* Until a reset has ended, the earlier boot may still be running. */
    *retry = order->order.verb == VM_RESET;
    return *retry ? "the VM is still being reset" : NULL;
}

const char *power_identity_mismatch(const struct vm *expected, int64_t boot_usec,
                                    const struct vm *signed_vm, const char *stated_id)
{
    if (!streq(signed_vm->project, expected->project))
        return "the token is from another project";
    if (!streq(signed_vm->zone, expected->zone))
        return "the token is from another zone";
    if (!streq(signed_vm->name, expected->name))
        return "the token is from a VM of another name";
    if (!streq(signed_vm->id, stated_id) || (*expected->id && !streq(signed_vm->id, expected->id)))
        return "the token is from another instance";
    if (signed_vm->started_usec < boot_usec - CLOCK_SLACK_USEC)
        return "the token is older than this boot";
    return NULL;
}

void power_claim_free(void *pointer)
{
    struct claim *claim = pointer;
    free(claim->audience);
    free(claim->stated_id);
    free(claim);
}

static void conclude(struct claim *claim, const char *refusal, bool retry)
{
    map_remove(&claim->power->claims, claim->key);
    claim->done(refusal, retry, claim->arg);
    power_claim_free(claim);
}

static const char *mismatch(const struct claim *claim)
{
    return power_identity_mismatch(&claim->expected, claim->boot_usec, &claim->signed_vm,
                                   claim->stated_id);
}

/* The first claim wins. It may be repeated, since its reply can be lost. */
static void grant(struct claim *claim)
{
    struct power_node *node = claim->node;
    if (node->intent.wish != WISH_NONE && node->intent.boot_usec != claim->boot_usec) {
        conclude(claim, "that boot is over", false);
    } else if (node->claimed_usec == claim->boot_usec && !streq(node->claimant, claim->audience)) {
        conclude(claim, "this boot has already registered", false);
    } else {
        VM_SET(node->claimant, claim->audience);
        node->claimed_usec = claim->boot_usec;
        claim->power->table.changed = true;
        power_wake(claim->power, 0);
        conclude(claim, NULL, false);
    }
}

static void on_vm(const struct vm *vm, void *claim)
{
    ((struct claim *)claim)->expected = *vm;
}

static void on_vm_read(const struct power_result *result, void *arg)
{
    struct claim *claim = arg;
    const struct vm *vm = &claim->expected;
    if (result->fault != POWER_OK)
        conclude(claim, result->reason, true);
    else if (!vm->ours || !vm_is_live(vm) || !*vm->id)
        conclude(claim, "this cluster has no such VM", false);
    else if (mismatch(claim))
        conclude(claim, mismatch(claim), false);
    else
        grant(claim);
}

static void on_signed(const struct vm *vm, void *claim)
{
    ((struct claim *)claim)->signed_vm = *vm;
}

static void on_verified(const struct power_result *result, void *arg)
{
    struct claim *claim = arg;
    const struct power_table *table = &claim->power->table;
    if (result->fault != POWER_OK)
        conclude(claim, result->reason, result->fault == POWER_UNSURE);
    else if (mismatch(claim))
        conclude(claim, mismatch(claim), false);
    else if (*claim->expected.id)
        grant(claim);
    else /* a bulk create tells no ids */
        table->provider->get(table->provider_self, &claim->expected, on_vm, on_vm_read, claim);
}

static struct vm expected_vm(const struct power_node *node)
{
    struct vm vm = node->vm;
    if (node->order && node->order->order.verb == VM_CREATE) {
        VM_SET(vm.project, node->order->order.project);
        VM_SET(vm.zone, node->order->order.zone);
        vm.id[0] = '\0';
    }
    return vm;
}

void power_verify_identity(void *self, const struct identity_claim *claim, identity_done_fn *done,
                           void *arg)
{
    struct power *power = self;
    struct power_node *node = map_get(&power->table.nodes, claim->node);
    const struct node *seen = node_find(&power->hub->model, claim->node);
    bool retry;
    const char *refusal = power_identity_unexpected(node, seen ? seen->power : NODE_OFF,
                                                    seen ? seen->released_usec : 0, &retry);
    if (!refusal && (power->claims.count >= CLAIM_LIMIT ||
                     power_now().usec - power->look_ended_usec > 3 * USEC_PER_SEC)) {
        refusal = "the hub cannot tell just now whether the node is open to jobs";
        retry = true;
    }
    if (refusal || !node) {
        done(refusal, retry, arg);
        return;
    }
    struct claim *pending = NEW(struct claim);
    *pending = (struct claim){
        .power = power,
        .node = node,
        .boot_usec = node->intent.boot_usec,
        .expected = expected_vm(node),
        .audience = xstrdup(claim->audience),
        .stated_id = xstrdup(claim->instance_id),
        .done = done,
        .arg = arg,
    };
    snprintf(pending->key, sizeof pending->key, "%p", (void *)pending);
    map_put(&power->claims, pending->key, pending);
    power->table.provider->verify(power->table.provider_self, claim->token ? claim->token : "",
                                  claim->audience, on_signed, on_verified, pending);
}
