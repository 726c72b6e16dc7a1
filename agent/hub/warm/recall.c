#include "hub/warm/recall.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/array.h"
#include "store/usage.h"

#define LOOK_USEC (20 * USEC_PER_MSEC)
#define ROWS_PER_TURN 2000

struct row {
    enum event_kind kind;
    int64_t at_usec;
    char *data;
};

struct recall {
    struct recall_spec spec;
    char *path;
    struct timer timer;
    atomic_bool read, abandoned;
    atomic_int users; /* the loop and the thread, which a disk may keep for ever */

    /* The thread's, until it has set `read`. */
    enum event_kind kind;
    struct row *rows;
    size_t count, left, passed;
    struct error err;
};

static void release(struct recall *recall)
{
    if (--recall->users)
        return;
    for (size_t i = recall->passed; i < recall->count; i++)
        free(recall->rows[i].data);
    free(recall->rows);
    free(recall->path);
    free(recall);
}

/* As text, a job takes a tenth of the memory. */
static bool keep(const json_t *data, int64_t at_usec, void *arg)
{
    struct recall *recall = arg;
    if (json_is_object(data))
        *APPEND(recall->rows, recall->count) =
            (struct row){recall->kind, at_usec, json_to_line(data)};
    return --recall->left && !recall->abandoned;
}

static void read_store(struct recall *recall)
{
    static const enum event_kind kinds[] = {EVENT_JOB_RAN, EVENT_HUB_BOOKS};
    CLEANUP(db_closep) struct db *db = NULL;
    if (access(recall->path, F_OK) < 0 || db_open_for_reading(recall->path, &db, &recall->err) < 0)
        return;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        recall->kind = kinds[i];
        recall->left = recall->spec.limit;
        store_each_data(db, kinds[i], recall->spec.since_usec, 0, keep, recall);
    }
    db_check(db, &recall->err);
}

static void *run(void *arg)
{
    struct recall *recall = arg;
    read_store(recall);
    recall->read = true;
    release(recall);
    return NULL;
}

static void on_timer(void *arg)
{
    struct recall *recall = arg;
    if (!recall->read)
        return timer_start(&recall->timer, LOOK_USEC);
    for (int i = 0; i < ROWS_PER_TURN && recall->passed < recall->count; i++) {
        const struct row *row = &recall->rows[recall->passed++];
        JSON_AUTO json_t *data = json_loads(row->data, 0, NULL);
        recall->spec.each(&(struct event){row->kind, row->at_usec, .data = data}, recall->spec.arg);
        free(row->data);
    }
    if (recall->passed < recall->count)
        timer_start(&recall->timer, USEC_PER_MSEC);
    else
        recall->spec.done(*recall->err.text ? recall->err.text : NULL, recall->spec.arg);
}

struct recall *recall_start(sd_event *loop, const struct recall_spec *spec)
{
    struct recall *recall = NEW(struct recall);
    recall->spec = *spec;
    recall->path = xasprintf("%s/" STORE_FILE_NAME, spec->state_dir);
    recall->users = 2;
    timer_init(&recall->timer, loop, on_timer, recall);
    timer_start(&recall->timer, LOOK_USEC);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, recall) == 0) {
        pthread_detach(thread);
    } else {
        error_format(&recall->err, "cannot start a thread");
        recall->read = true;
        recall->users = 1;
    }
    return recall;
}

void recall_free(struct recall *recall)
{
    if (!recall)
        return;
    timer_done(&recall->timer);
    recall->abandoned = true;
    release(recall);
}
