/* In place of hub/power/disk.c: every version of power.json and every request that was written,
 * so that a hub can be started from any earlier state. */
#include "hub/power/disk.h"
#include "tests/sim/host/host.h"

struct saved_state {
    struct saved_state *earlier;
    json_t *json;
    int64_t saved_at;
};

struct spooled_request {
    struct spooled_request *next;
    const char *json;
    int64_t written_at, removed_at; /* 0 while it is there */
    const struct power_disk *handed_to;
};

static struct files {
    struct saved_state *state;
    struct spooled_request *requests, *last_request;
} files[HOSTS_LIMIT];

struct power_disk {
    struct host *host;
    power_disk_fn *done;
    void *arg;
    struct alarm finish;
    json_t *state; /* being saved */
    bool failed;
};

void disk_roll_back(const struct host *host, int64_t to)
{
    struct files *own = &files[host->index];
    for (; own->state && own->state->saved_at > to; own->state = own->state->earlier)
        json_decref(own->state->json);
    for (struct spooled_request *request = own->requests; request; request = request->next) {
        if (request->written_at > to)
            request->removed_at = request->written_at;
        else if (request->removed_at > to && request->removed_at > request->written_at)
            request->removed_at = 0;
    }
}

void disks_end(void)
{
    for (size_t i = 0; i < HOSTS_LIMIT; i++) {
        disk_roll_back(&hosts[i], NEVER);
        files[i] = (struct files){0};
    }
}

bool disk_spool_request(const struct host *host, const char *json)
{
    if (!host->powered || disk_write_time(host) < 0)
        return false;
    struct files *own = &files[host->index];
    struct spooled_request *request =
        RUN_NEW(struct spooled_request, .json = json, .written_at = sim_now);
    *(own->requests ? &own->last_request->next : &own->requests) = request;
    own->last_request = request;
    return true;
}

int power_state_read(UNUSED const char *state_dir, json_t **ret, UNUSED struct error *err)
{
    const struct saved_state *state = files[host_running()->index].state;
    *ret = state ? json_deep_copy(state->json) : NULL;
    return 0;
}

void power_state_set_aside(UNUSED const char *state_dir)
{
    fputs("muster-sim: the hub cannot read a power.json that it wrote\n", stderr);
    abort();
}

static void finish(void *arg)
{
    struct power_disk *disk = arg;
    struct files *own = &files[disk->host->index];
    bool saved = disk->state && !disk->failed;
    if (saved)
        own->state = RUN_NEW(struct saved_state, own->state, TAKE(disk->state), sim_now);
    json_decref(TAKE(disk->state));
    JSON_AUTO json_t *found = json_array();
    for (struct spooled_request *request = own->requests; request; request = request->next) {
        if (request->removed_at)
            continue;
        if (request->handed_to != disk)
            json_array_append_new(found, json_loads(request->json, 0, NULL));
        else if (saved)
            request->removed_at = sim_now;
        request->handed_to = disk;
    }
    disk->done(disk->failed ? "cannot write power.json: the disk is full" : NULL, found, disk->arg);
}

struct power_disk *power_disk_new(UNUSED sd_event *loop, UNUSED const char *state_dir,
                                  power_disk_fn *done, void *arg)
{
    struct power_disk *disk =
        RUN_NEW(struct power_disk, .host = host_running(), .done = done, .arg = arg);
    disk->finish = alarm_for(running_process, finish, disk);
    return disk;
}

void power_disk_free(struct power_disk *disk)
{
    json_decref(disk->state);
}

bool power_disk_busy(const struct power_disk *disk)
{
    return disk->finish.slot;
}

void power_disk_start(struct power_disk *disk, json_t *state)
{
    int64_t time = state ? disk_write_time(disk->host) : 0;
    disk->state = state;
    disk->failed = state ? time < 0 : disk->failed;
    alarm_set(&disk->finish, MAX(time, MSEC(1)));
}
