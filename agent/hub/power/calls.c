/* The hub's calls to the provider: when each is made, and when it is tried again. */
#include "base/hostlist.h"
#include "hub/power/power.h"
#include "io/log.h"

#define SENDING_LIMIT 4 /* at once, so that what was decided does not age in a queue */
#define UNSENT_LIMIT 64
#define FOLLOWING_LIMIT 32 /* in each lane */
#define QUESTION_LIMIT 8
#define SAVE_PATIENCE_USEC USEC_PER_SEC
#define OPERATION_LIMIT_USEC (30 * USEC_PER_MINUTE)
#define WATCH_USEC (2 * USEC_PER_SEC)
#define RELIST_USEC (200 * USEC_PER_MSEC)

static int64_t pause_after(unsigned failures)
{
    return backoff_usec(failures, 500 * USEC_PER_MSEC, 20 * USEC_PER_SEC);
}

static void note_problem(struct power *power, const struct power_order *order, const char *reason)
{
    CLEANUP(freep) char *names = hostlist_format(&order->order.names);
    free(power->order_problem);
    power->order_problem =
        xasprintf("could not %s %.200s in %s at %.19sZ: %s", vm_verb_names[order->order.verb],
                  names, order->order.zone, FORMAT_TIME(clock_wall_usec()), reason);
    power->order_problem_usec = clock_monotonic_usec();
}

static void finish(struct power_order *order, const struct power_result *result)
{
    struct power *power = order->owner;
    if (result->fault == POWER_ERROR || result->fault == POWER_UNSURE)
        note_problem(power, order, result->reason);
    power_order_ended(&power->table, order, result, power_now());
}

static void proceed(struct power_order *order, enum order_stage stage, const char *operation)
{
    order->stage = stage;
    replace_string(&order->operation, operation);
    if (stage == ORDER_RUNNING)
        order->failures = 0;
}

static void try_later(struct power_order *order, const struct power_result *result)
{
    struct power *power = order->owner;
    int64_t now = clock_monotonic_usec();
    if (!order->failures)
        order->failing_usec = now;
    /* The VMs of an operation that was accepted boot whether or not it can be followed. */
    int64_t patience_usec =
        order->stage == ORDER_RUNNING ? OPERATION_LIMIT_USEC : power->table.config.retry_for_usec;
    if (now - order->failing_usec > patience_usec) {
        finish(order, &(struct power_result){.fault = POWER_UNSURE, .reason = result->reason});
        return;
    }
    order->not_before_usec = now + pause_after(order->failures++);
    if (result->fault == POWER_THROTTLED && order->stage == ORDER_READY)
        power->quiet_usec = MAX(power->quiet_usec, order->not_before_usec);
    log_warning("%s in %s: %s; trying again in %s", vm_verb_names[order->order.verb],
                order->order.zone, result->reason, FORMAT_DURATION(order->not_before_usec - now));
}

static struct power_order *answered(void *arg)
{
    struct power_order *order = arg;
    order->busy = false;
    power_wake(order->owner, 0);
    return order;
}

static void on_sent(const struct power_result *result, void *arg)
{
    struct power_order *order = answered(arg);
    if (result->fault == POWER_OK) {
        proceed(order, ORDER_RUNNING, result->operation);
    } else if (result->fault == POWER_CONFLICT && order->order.verb == VM_CREATE) {
        proceed(order, ORDER_RUNNING, NULL); /* to learn who has the names */
    } else if (result->fault == POWER_UNSURE || result->fault == POWER_THROTTLED) {
        order->stage = result->fault == POWER_UNSURE ? ORDER_UNSURE : ORDER_READY;
        try_later(order, result);
    } else {
        finish(order, result);
    }
}

static void on_found(const struct power_result *result, void *arg)
{
    struct power_order *order = answered(arg);
    struct power *power = order->owner;
    /* Where the search is refused, the order's id alone must make its repetition harmless. */
    bool repeat = result->fault == POWER_NOT_FOUND || result->fault == POWER_ERROR;
    if (result->fault == POWER_OK)
        proceed(order, ORDER_RUNNING, result->operation);
    else if (repeat && !order->restored)
        proceed(order, ORDER_READY, NULL);
    else if (result->fault == POWER_NOT_FOUND)
        power_order_remove(&power->table, order);
    else
        try_later(order, result);
}

static void on_made(const struct vm *vm, void *arg)
{
    struct power_order *order = arg;
    struct power_table *table = &((struct power *)order->owner)->table;
    struct power_node *node = power_order_node(table, order, vm->name);
    power_node_seen(table, node, vm, clock_monotonic_usec());
    node->listed_live = false;
}

static void on_followed(const struct power_result *result, void *arg)
{
    struct power_order *order = answered(arg);
    int64_t now = clock_monotonic_usec();
    if (!result->operation) {
        finish(order, result);
    } else if (result->fault != POWER_OK) {
        try_later(order, result);
    } else if (now - order->begun_usec > OPERATION_LIMIT_USEC) {
        finish(order, &(struct power_result){.fault = POWER_UNSURE,
                                             .reason = "the operation did not end in 30 min"});
    } else { /* under load a wait may return at once */
        order->failures = 0;
        order->not_before_usec = now + USEC_PER_SEC / 2;
    }
}

static bool still_wanted(const struct power_table *table, const struct power_order *order,
                         struct moment now)
{
    STRV_FOREACH(name, &order->order.names) {
        const struct power_node *node = power_order_node(table, order, name);
        if (!node->intent.ordered || !power_wish_stands(table, node, now))
            return false;
    }
    return true;
}

/* No job waits behind a thousand deletes, and no create behind a thousand starts. */
enum lane { LANE_CREATE, LANE_UP, LANE_DOWN, LANE_COUNT };

static enum lane lane_of(const struct power_order *order)
{
    return order->order.verb == VM_CREATE ? LANE_CREATE : order->awaited ? LANE_UP : LANE_DOWN;
}

static void call(struct power *power, struct power_order *order)
{
    const struct power_provider *provider = power->table.provider;
    void *self = power->table.provider_self;
    order->owner = power;
    order->busy = true;
    if (order->stage == ORDER_READY)
        provider->send(self, &order->order, on_sent, order);
    else if (order->stage == ORDER_UNSURE)
        provider->find(self, &order->order, on_found, order);
    else
        provider->follow(self, &order->order, order->operation, on_made, on_followed, order);
}

void power_advance_orders(struct power *power, bool may_send, struct moment now)
{
    size_t calls[2][LANE_COUNT] = {0}; /* reading, sending */
    struct power_order *order;
    MAP_FOREACH(order, &power->table.orders)
        calls[order->stage == ORDER_READY][lane_of(order)] += order->busy;
    MAP_FOREACH(order, &power->table.orders) {
        if (order->stage == ORDER_UNSAVED && now.usec - order->begun_usec > SAVE_PATIENCE_USEC)
            order->stage = ORDER_READY; /* a disk that hangs must not keep jobs waiting */
        bool sends = order->stage == ORDER_READY;
        size_t *count = &calls[sends][lane_of(order)];
        if (order->busy || order->stage == ORDER_UNSAVED || (sends && !may_send) ||
            *count >= (sends ? SENDING_LIMIT : FOLLOWING_LIMIT))
            continue;
        int64_t due_usec = MAX(order->not_before_usec, sends ? power->quiet_usec : 0);
        if (due_usec > now.usec) {
            power_wake(power, due_usec - now.usec);
        } else if (sends && !still_wanted(&power->table, order, now)) {
            power_order_remove(&power->table, order);
            power_wake(power, 0);
        } else {
            ++*count;
            call(power, order);
        }
    }
}

size_t power_room(const struct power *power)
{
    size_t unsent = 0;
    const struct power_order *order;
    MAP_FOREACH(order, &power->table.orders)
        unsent += order->stage <= ORDER_READY && lane_of(order) == LANE_DOWN;
    /* In batches, since each costs a save. */
    return unsent > UNSENT_LIMIT / 4 ? 0 : UNSENT_LIMIT - unsent;
}

static void on_listed_vm(const struct vm *vm, void *arg)
{
    struct power *power = arg;
    size_t count = power->listed_count++;
    if (!(count & (count - 1)))
        power->listed = xreallocarray(power->listed, MAX(2 * count, 1), sizeof *vm);
    power->listed[count] = *vm;
}

static void on_listed(const struct power_result *result, void *arg)
{
    struct power *power = arg;
    if (result->fault != POWER_OK && !power->table.listing_problem)
        log_warning("cannot list all VMs: %s", result->reason);
    if (power->listing_begun_usec) /* or else this controller has lost charge meanwhile */
        power_table_listed(&power->table, power->listed, power->listed_count, result,
                           power->listing_begun_usec);
    free(TAKE(power->listed));
    power->listed_count = 0;
    power->listing = false;
    power->listing_ended_usec = clock_monotonic_usec();
    power->listing_failures = result->fault == POWER_OK ? 0 : power->listing_failures + 1;
    power->listing_pause_usec =
        result->fault == POWER_OK ? 0 : pause_after(MIN(power->listing_failures - 1, 4));
    power_wake(power, 0);
}

void power_advance_listing(struct power *power, const struct power_needs *needs, struct moment now)
{
    if (power->listing)
        return;
    int64_t interval = power->table.config.reconcile_usec;
    if (needs->listing_usec > power->listing_begun_usec || !power->listing_begun_usec)
        interval = RELIST_USEC;
    else if (needs->listing || !power->table.surveyed_usec)
        interval = MIN(interval, WATCH_USEC);
    int64_t due_usec = power->listing_ended_usec + MAX(interval, power->listing_pause_usec);
    if (power->listing_ended_usec && due_usec > now.usec) {
        power_wake(power, due_usec - now.usec);
        return;
    }
    power->listing = true;
    power->listing_begun_usec = now.usec;
    power->table.provider->list(power->table.provider_self, on_listed_vm, on_listed, power);
}

struct question {
    struct power *power;
    struct power_node *node;
    int64_t asked_usec;
    char key[32];
};

static void on_answer(const struct vm *vm, void *arg)
{
    const struct question *question = arg;
    if (!question->node->order)
        power_node_seen(&question->power->table, question->node, vm, question->asked_usec);
}

static void on_asked(const struct power_result *result, void *arg)
{
    CLEANUP(freep) struct question *question = arg;
    struct power *power = question->power;
    map_remove(&power->questions, question->key);
    question->node->asking = false;
    if (result->fault != POWER_OK) {
        log_debug("cannot read the VM %s: %s", question->node->vm.name, result->reason);
        question->node->ask_usec = clock_monotonic_usec() + pause_after(3);
        if (question->node->intent.wish != WISH_NONE)
            power_node_retry(&power->table, question->node, result->reason, power_now());
    }
    power_wake(power, 0);
}

void power_advance_questions(struct power *power, struct moment now)
{
    struct power_node *node;
    MAP_FOREACH(node, &power->table.nodes) {
        if (power->questions.count >= QUESTION_LIMIT)
            return;
        if (!node->doubt || node->asking || node->order || now.usec < node->ask_usec)
            continue;
        struct question *question = NEW(struct question);
        *question = (struct question){.power = power, .node = node, .asked_usec = now.usec};
        snprintf(question->key, sizeof question->key, "%p", (void *)question);
        map_put(&power->questions, question->key, question);
        node->asking = true;
        power->table.provider->get(power->table.provider_self, &node->vm, on_answer, on_asked,
                                   question);
    }
}
