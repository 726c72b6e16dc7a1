/* Follows an order's operation to its end. A bulk operation names no VMs, so the outcome of each is
 * read from the VM's own operation, and for those that were not made, from the zone's instances. */
#include "providers/gce/task.h"

/* One name of an order to create. */
struct candidate {
    size_t index;
    char inserted_id[VM_TEXT_SIZE]; /* its own operation succeeded */
    struct vm_info holder;          /* of the name; without an id if there is none */
};

static void end_with(struct gce_task *task, enum power_fault kind)
{
    gce_task_end(task, &(struct gce_fault){.kind = kind});
}

static void report_candidate(struct gce_task *task, struct candidate *candidate)
{
    struct vm_info *vm = &candidate->holder;
    struct vm_outcome outcome = {candidate->index, {POWER_OK, NULL}, vm};
    bool from_order = *candidate->inserted_id
                          ? streq(vm->id, candidate->inserted_id)
                          : vm->owner == VM_OURS && vm->started_usec >= task->begun_usec &&
                                vm->started_usec <= task->ended_usec;
    if (*candidate->inserted_id && !task->rolled_back) { /* a list may lack a VM just made */
        VM_SET(vm->id, candidate->inserted_id);
    } else if (*vm->id && !from_order) {
        outcome.result = (struct power_result){POWER_CONFLICT, "the name is taken"};
    } else if (vm->state != VM_STARTING && vm->state != VM_RUNNING) {
        outcome.result = (struct power_result){task->fault.kind, task->fault.reason};
        outcome.vm = *vm->id ? vm : NULL;
    }
    task->each_outcome(&outcome, task->arg);
}

static void report_create(struct gce_task *task, const struct gce_fault *fault)
{
    struct candidate *candidate;
    if (fault->kind == POWER_OK)
        MAP_FOREACH(candidate, &task->candidates)
            report_candidate(task, candidate);
    gce_task_end(task, fault);
}

static void on_instance(struct gce_task *task, const json_t *item)
{
    struct vm_info vm;
    if (!gce_parse_instance(item, task->project, *task->gce->cluster, &vm))
        return;
    struct candidate *candidate = map_get(&task->candidates, vm.name);
    if (candidate)
        candidate->holder = vm;
}

static void on_own_operations(struct gce_task *task, const struct gce_fault *fault)
{
    if (fault->kind == POWER_THROTTLED || fault->kind == POWER_UNSURE) {
        gce_task_end(task, fault);
    } else if (task->inserted == task->candidates.count && !task->rolled_back) {
        report_create(task, &(struct gce_fault){0});
    } else { /* without a filter on the label, to find who has taken a name */
        gce_task_list(task,
                      gce_zone_path(task->order->location,
                                    "instances?fields=kind,nextPageToken,items(%s)",
                                    GCE_INSTANCE_FIELDS),
                      on_instance, report_create);
    }
}

static void on_own_operation(struct gce_task *task, const json_t *operation)
{
    struct candidate *candidate =
        map_get(&task->candidates, gce_link_name(json_get_string(operation, "targetLink")));
    const char *id = json_get_string(operation, "targetId");
    if (!candidate || !streq(json_get_string(operation, "operationType"), "insert"))
        return;
    gce_fault_add_operation(&task->fault, operation);
    if (!json_object_get(operation, "error") && text_is_name(id) && !*candidate->inserted_id) {
        VM_SET(candidate->inserted_id, id);
        task->inserted++;
    }
}

static void list_operations(struct gce_task *task, const char *field, const char *value,
                            void (*item)(struct gce_task *task, const json_t *item),
                            gce_step_fn *next)
{
    CLEANUP(freep) char *filter = gce_filter(field, value);
    gce_task_list(task, gce_zone_path(task->order->location, "operations?%s", filter), item, next);
}

static void settle_create(struct gce_task *task, const json_t *operation)
{
    const struct vm_order *order = task->order;
    for (size_t i = 0; i < order->names.count; i++) {
        struct candidate *candidate = NEW(struct candidate);
        candidate->index = i;
        free(map_put(&task->candidates, order->names.items[i], candidate));
    }
    int64_t created = gce_bulk_created(operation);
    task->project = xstrndup(order->location, strcspn(order->location, "/"));
    task->rolled_back = created <= 0;
    task->begun_usec = gce_parse_time(json_get_string(operation, "insertTime"));
    task->ended_usec = gce_parse_time(json_get_string(operation, "endTime"));
    /* For the names that nothing explains. Any error of a VM's own operation outranks it. */
    if (task->fault.kind == POWER_OK && created == (int64_t)order->names.count)
        task->fault = (struct gce_fault){POWER_CONFLICT, 0, "the new VM is not listed yet"};
    else if (task->fault.kind == POWER_OK)
        task->fault = (struct gce_fault){POWER_STOCKOUT, 0,
                                         "the zone made fewer VMs than asked, and gave no reason"};
    const char *group = json_get_string(operation, "operationGroupId");
    if (group)
        list_operations(task, "operationGroupId", group, on_own_operation, on_own_operations);
    else
        on_own_operations(task, &(struct gce_fault){0});
}

static void settle(struct gce_task *task, const json_t *operation)
{
    if (task->order->verb == VM_CREATE) {
        settle_create(task, operation);
        return;
    }
    task->each_outcome(&(struct vm_outcome){.result = {task->fault.kind, task->fault.reason}},
                       task->arg);
    end_with(task, POWER_OK);
}

static void on_waited(const struct gce_fault *fault, json_t *operation, void *arg)
{
    struct gce_task *task = arg;
    if (fault->kind == POWER_NOT_FOUND) { /* it was forgotten: see what there is */
        task->fault = *fault;
        task->fault.kind = POWER_CONFLICT;
        settle(task, NULL);
    } else if (fault->kind != POWER_OK) {
        gce_task_end(task, fault);
    } else if (!streq(json_get_string(operation, "status"), "DONE")) {
        end_with(task, POWER_PENDING);
    } else {
        gce_fault_add_operation(&task->fault, operation);
        settle(task, operation);
    }
}

/* The operations of a bulk's single VMs may carry the same request id. */
static void on_found_operation(struct gce_task *task, const json_t *operation)
{
    bool bulk = streq(json_get_string(operation, "operationType"), "bulkInsert");
    if (streq(json_get_string(operation, "clientOperationId"), task->order->id) &&
        bulk == (task->order->verb == VM_CREATE))
        replace_string(&task->order->note, json_get_string(operation, "name"));
}

static void on_searched(struct gce_task *task, const struct gce_fault *fault)
{
    if (task->order->note || fault->kind == POWER_OK)
        end_with(task, task->order->note ? POWER_PENDING : POWER_NOT_FOUND);
    else
        gce_task_end(task, fault);
}

void gce_follow(void *self, struct vm_order *order, power_outcome_fn *each, power_done_fn *done,
                void *arg)
{
    struct gce_task *task = gce_task_new(self, NULL, done, arg);
    task->order = order;
    task->each_outcome = each;
    if (!order->note) {
        /* That a repeated request returns its first operation is not documented, so this asks. */
        list_operations(task, "clientOperationId", order->id, on_found_operation, on_searched);
    } else if (!*order->note) {
        task->fault = (struct gce_fault){.kind = POWER_CONFLICT, .reason = "a name is taken"};
        settle(task, NULL);
    } else {
        CLEANUP(freep) char *escaped = http_escape(order->note);
        CLEANUP(freep) char *path = gce_zone_path(order->location, "operations/%s/wait", escaped);
        gce_api_call(task->gce->api, "POST", path, NULL, on_waited, task);
    }
}
