/* Follows an operation to its end. A bulk operation names no VMs, so unless it made them all, the
 * outcome of each is read from the VM's own operation, and from the zone's instances. */
#include "providers/gce/task.h"

struct candidate {
    struct vm vm;
    bool inserted; /* its own operation succeeded */
};

static void report(struct gce_task *task)
{
    size_t made = 0;
    struct candidate *candidate;
    MAP_FOREACH(candidate, &task->made) {
        struct vm *vm = &candidate->vm;
        /* A VM just made may be missing from a list. */
        if (candidate->inserted && vm->state == VM_ABSENT && !task->rolled_back)
            vm->state = VM_STARTING;
        if (vm->ours && vm_is_live(vm) &&
            (candidate->inserted || task->fault.kind != POWER_CONFLICT)) {
            vm->started_usec = clock_wall_usec();
            made++;
        }
        if (vm->state != VM_ABSENT)
            task->each(vm, task->arg);
    }
    if (made == task->made.count)
        task->fault = (struct gce_fault){0};
    else if (task->fault.kind == POWER_OK)
        task->fault =
            (struct gce_fault){.kind = POWER_STOCKOUT,
                               .reason = "the zone made fewer VMs than asked, and gave no reason"};
    free(TAKE(task->operation));
    gce_task_end(task, &task->fault);
}

static void on_instance(struct gce_task *task, const json_t *item)
{
    struct vm vm;
    if (!gce_parse_instance(item, task->order->project, *task->gce->cluster, &vm))
        return;
    struct candidate *candidate = map_get(&task->made, vm.name);
    if (candidate)
        candidate->vm = vm;
}

/* The hub is to ask again. */
static void interrupt(struct gce_task *task, const struct gce_fault *fault)
{
    if (!task->operation)
        task->operation = xstrdup("");
    gce_task_end(task, fault);
}

static void on_instances_listed(struct gce_task *task, const struct gce_fault *fault)
{
    if (fault->kind != POWER_OK)
        interrupt(task, fault);
    else
        report(task);
}

/* Without a filter on the label, to find who has taken a name. */
static void list_instances(struct gce_task *task, const struct gce_fault *fault)
{
    if (fault->kind == POWER_THROTTLED || fault->kind == POWER_UNSURE) {
        interrupt(task, fault);
        return;
    }
    gce_task_list(task,
                  xasprintf("projects/%s/zones/%s/instances?fields=kind,nextPageToken,items(%s)",
                            task->order->project, task->order->zone, GCE_INSTANCE_FIELDS),
                  on_instance, on_instances_listed);
}

static void on_own_operation(struct gce_task *task, const json_t *operation)
{
    struct candidate *candidate =
        map_get(&task->made, gce_link_name(json_get_string(operation, "targetLink")));
    if (!candidate || !streq(json_get_string(operation, "operationType"), "insert"))
        return;
    gce_fault_add_operation(&task->fault, operation);
    candidate->inserted = !json_object_get(operation, "error");
    VM_SET(candidate->vm.id, json_get_string(operation, "targetId"));
}

static void add_candidates(struct gce_task *task, bool inserted)
{
    STRV_FOREACH(name, &task->order->names) {
        struct candidate *candidate = NEW(struct candidate);
        *candidate = (struct candidate){.vm.ours = true, .inserted = inserted};
        VM_SET(candidate->vm.name, name);
        VM_SET(candidate->vm.project, task->order->project);
        VM_SET(candidate->vm.zone, task->order->zone);
        free(map_put(&task->made, name, candidate));
    }
}

static void settle_create(struct gce_task *task, const json_t *operation)
{
    int64_t created = gce_bulk_created(operation);
    bool whole = task->fault.kind == POWER_OK && created == (int64_t)task->order->names.count;
    const char *group = json_get_string(operation, "operationGroupId");
    add_candidates(task, whole);
    task->rolled_back = created <= 0;
    if (whole) {
        report(task);
    } else if (!group) {
        list_instances(task, &(struct gce_fault){0});
    } else {
        CLEANUP(freep) char *filter = gce_filter("operationGroupId", group);
        gce_task_list(task,
                      xasprintf("projects/%s/zones/%s/operations?%s", task->order->project,
                                task->order->zone, filter),
                      on_own_operation, list_instances);
    }
}

static void conclude(struct gce_task *task, const json_t *operation)
{
    if (task->order->verb == VM_CREATE) {
        settle_create(task, operation);
        return;
    }
    free(TAKE(task->operation));
    gce_task_end(task, &task->fault);
}

static void on_waited(const struct gce_fault *fault, json_t *operation, void *arg)
{
    struct gce_task *task = arg;
    if (fault->kind == POWER_NOT_FOUND) { /* it was forgotten: see what there is */
        task->fault = *fault;
        task->fault.kind = POWER_CONFLICT;
        conclude(task, NULL);
    } else if (!streq(json_get_string(operation, "status"), "DONE")) {
        interrupt(task, fault);
    } else {
        gce_fault_add_operation(&task->fault, operation);
        conclude(task, operation);
    }
}

void gce_follow(void *self, const struct vm_order *order, const char *operation, power_vm_fn *each,
                power_done_fn *done, void *arg)
{
    struct gce_task *task = gce_task_new(self, each, done, arg);
    task->order = order;
    if (is_empty(operation)) {
        task->fault = (struct gce_fault){.kind = POWER_CONFLICT, .reason = "a name is taken"};
        settle_create(task, NULL);
        return;
    }
    task->operation = xstrdup(operation);
    CLEANUP(freep) char *escaped = http_escape(operation);
    CLEANUP(freep)
    char *path =
        xasprintf("projects/%s/zones/%s/operations/%s/wait", order->project, order->zone, escaped);
    gce_api_call(task->gce->api, "POST", path, NULL, on_waited, task);
}
