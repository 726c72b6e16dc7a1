#include <signal.h>
#include <sys/resource.h>

#include "base/file.h"
#include "store/db.h"
#include "store/writer.h"
#include "support.h"

struct rig {
    char *directory, *path;
    sd_event *loop;
    struct config *config;
    struct store_writer *writer;
    bool answered, stored;
};

static int set_up(void **state)
{
    struct rig *rig = *state = NEW(struct rig);
    rig->directory = test_directory();
    rig->path = xasprintf("%s/" STORE_FILE_NAME, rig->directory);
    rig->config = test_config("");
    return loop_new(&rig->loop, NULL);
}

static void stop(struct rig *rig)
{
    store_writer_free(TAKE(rig->writer));
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    stop(rig);
    test_directory_remove(&rig->directory);
    config_free(rig->config);
    sd_event_unref(rig->loop);
    free(rig->path);
    free(rig);
    return 0;
}

static void start(struct rig *rig)
{
    assert_int_equal(store_writer_new(rig->loop, rig->config, rig->directory, &rig->writer, NULL),
                     0);
}

static void on_flushed(bool stored, void *arg)
{
    struct rig *rig = arg;
    rig->answered = true;
    rig->stored = stored;
}

static bool flush(struct rig *rig)
{
    rig->answered = false;
    store_flush(rig->writer, on_flushed, rig);
    test_run_until(rig->loop, &rig->answered);
    /* On a busy machine, a write may miss the deadline and still succeed. */
    bool late = false;
    for (; strstr(store_problem(rig->writer) ?: "", "has taken over"); late = true)
        sd_event_run(rig->loop, UINT64_MAX);
    return late ? !store_problem(rig->writer) : rig->stored;
}

static void append(struct rig *rig, enum event_kind kind, const char *node, int64_t seq,
                   size_t padding)
{
    CLEANUP(freep) char *text = memset(xcalloc(padding + 1, 1), 'x', padding);
    JSON_AUTO json_t *data = json_pack("{s:s}", "text", text);
    store_append(rig->writer,
                 &(struct event){kind, clock_wall_usec(), node, "b", seq, NULL, 0, data, NULL});
}

static int64_t events_in(const struct rig *rig)
{
    CLEANUP(db_closep) struct db *db = NULL;
    assert_int_equal(db_open_for_reading(rig->path, &db, NULL), 0);
    return db_run(db, "SELECT count(*) FROM events", "");
}

static void flush_until_stored(struct rig *rig)
{
    for (int tries = 0; !flush(rig); tries++) {
        assert_true(tries < 600);
        usleep(50000);
    }
    assert_null(store_problem(rig->writer));
}

static void note_boot(const struct stored_boot *boot, void *list)
{
    strv_take(list, xasprintf("%s %s %" PRId64 " %s", boot->node, boot->boot, boot->last_seq,
                              json_get_string(boot->data, "text")));
    for (size_t i = 0; i < boot->event_count; i++) {
        assert_true(boot->events[i].at_usec > 0 && json_get_string(boot->events[i].data, "text"));
        strv_take(list,
                  xasprintf("%" PRId64 " %s", boot->events[i].seq, event_name(&boot->events[i])));
    }
}

static void test_a_confirmed_event_is_there_once_and_open_boots_come_back(void **state)
{
    struct rig *rig = *state;
    start(rig);
    append(rig, EVENT_BOOT, "n1", 0, 2);
    append(rig, EVENT_BOOT, "n2", 0, 0);
    append(rig, EVENT_BOOT_END, "n2", 0, 0);
    for (int i = 0; i < 6; i++)
        append(rig, (enum event_kind[]){EVENT_READY, EVENT_NOTICE, EVENT_NOTICE_END}[i % 3], "n1",
               1 + i % 3, 0);
    assert_true(flush(rig));
    assert_int_equal(events_in(rig), 6);

    append(rig, EVENT_IDLE, "n1", 4, 0);
    stop(rig);
    start(rig);
    CLEANUP(strv_done) struct strv boots = {0};
    store_each_open_boot(rig->writer, note_boot, &boots);
    CLEANUP(freep) char *all = strv_join(&boots, ", ");
    assert_string_equal(all, "n1 b 4 xx, 1 ready, 2 notice, 3 notice_end");
}

static void test_a_reader_never_holds_up_the_writer(void **state)
{
    struct rig *rig = *state;
    start(rig);
    CLEANUP(db_closep) struct db *reader = NULL;
    assert_int_equal(db_open_for_reading(rig->path, &reader, NULL), 0);
    for (int seq = 1; seq <= 400; seq++) {
        append(rig, EVENT_READY, "n1", seq, 60000);
        assert_true(seq % 50 || flush(rig));
    }
    assert_int_equal(db_run(reader, "SELECT count(*) FROM events", ""), 0);
    assert_int_equal(events_in(rig), 400);
}

static void test_a_full_disk_confirms_nothing_and_the_hubs_events_wait_for_room(void **state)
{
    struct rig *rig = *state;
    start(rig);
    assert_true(flush(rig));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max});
    append(rig, EVENT_RESUME, "n1", 0, 2 << 20);
    append(rig, EVENT_READY, "n1", 1, 0);
    bool stored = flush(rig), told = store_problem(rig->writer);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_true(!stored && told);

    flush_until_stored(rig);
    assert_int_equal(events_in(rig), 1);
    append(rig, EVENT_READY, "n1", 1, 0);
    assert_true(flush(rig));
    assert_int_equal(events_in(rig), 2);
}

static void test_what_overflows_the_queue_is_not_confirmed(void **state)
{
    struct rig *rig = *state;
    start(rig);
    append(rig, EVENT_READY, "n1", 1, 20 << 20);
    assert_false(flush(rig));
    append(rig, EVENT_READY, "n1", 1, 0);
    assert_true(flush(rig));
}

static void test_a_store_that_is_moved_away_is_whole_and_a_new_one_begins(void **state)
{
    struct rig *rig = *state;
    start(rig);
    append(rig, EVENT_READY, "n1", 1, 0);
    append(rig, EVENT_READY, "n1", 2, 0);
    assert_true(flush(rig));
    CLEANUP(freep) char *moved = xasprintf("%s/moved", rig->directory);
    assert_int_equal(rename(rig->path, moved), 0);
    append(rig, EVENT_READY, "n1", 3, 0);
    assert_true(flush(rig));
    assert_int_equal(events_in(rig), 1);
    assert_int_equal(events_in(&(struct rig){.path = moved}), 2);
}

static void test_the_writer_deletes_what_is_past_its_retention(void **state)
{
    struct rig *rig = *state;
    start(rig);
    for (int i = 0; i < 1000; i++)
        store_append(rig->writer,
                     &(struct event){.kind = i ? EVENT_RESUME : EVENT_BOOT,
                                     .node = "gone",
                                     .boot = i ? NULL : "b",
                                     .at_usec = clock_wall_usec() - 401 * USEC_PER_DAY - i});
    append(rig, EVENT_READY, "n1", 1, 0);
    assert_true(flush(rig));
    stop(rig);
    start(rig);
    for (int tries = 0; events_in(rig) != 1; tries++) {
        assert_true(tries < 600);
        usleep(50000);
    }
    stop(rig);
    start(rig);
    CLEANUP(strv_done) struct strv boots = {0};
    store_each_open_boot(rig->writer, note_boot, &boots);
    assert_int_equal(boots.count, 0);
}

static void expect_left_alone(struct rig *rig, const char *complaint)
{
    CLEANUP(freep) char *before = NULL;
    CLEANUP(freep) char *after = NULL;
    size_t size, size_after;
    assert_int_equal(file_read(rig->path, 1 << 24, &before, &size, NULL), 0);
    start(rig);
    append(rig, EVENT_RESUME, "n1", 0, 0);
    assert_false(flush(rig));
    assert_contains(store_problem(rig->writer), complaint);
    stop(rig);
    assert_int_equal(file_read(rig->path, 1 << 24, &after, &size_after, NULL), 0);
    assert_int_equal(size_after, size);
    assert_memory_equal(after, before, size);
}

static void run_sql(const char *path, const char *sql)
{
    sqlite3 *handle;
    sqlite3_open(path, &handle);
    assert_int_equal(sqlite3_exec(handle, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(handle);
}

static void test_a_newer_or_foreign_store_is_left_alone(void **state)
{
    struct rig *rig = *state;
    run_sql(rig->path, "CREATE TABLE photos (name)");
    expect_left_alone(rig, "another program");
    unlink(rig->path);
    start(rig);
    stop(rig);
    run_sql(rig->path, "PRAGMA user_version = 999");
    expect_left_alone(rig, "newer Muster");
}

static void test_a_damaged_store_is_left_alone_until_it_is_moved_away(void **state)
{
    struct rig *rig = *state;
    start(rig);
    for (int seq = 1; seq <= 500; seq++)
        append(rig, EVENT_READY, "n1", seq, 200);
    assert_true(flush(rig));
    stop(rig);
    run_sql(rig->path, "PRAGMA wal_checkpoint(TRUNCATE)");
    CLEANUP(freep) char *bytes = NULL;
    size_t size;
    assert_int_equal(file_read(rig->path, 1 << 24, &bytes, &size, NULL), 0);
    memset(bytes + size - 20000, 0x55, 9000);
    const size_t lengths[] = {size, size / 2, 1};
    for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
        assert_int_equal(file_replace(rig->path, bytes, lengths[i], 0600, NULL), 0);
        expect_left_alone(rig, "is damaged");
    }

    start(rig);
    append(rig, EVENT_RESUME, "n1", 0, 0);
    assert_false(flush(rig));
    unlink(rig->path);
    flush_until_stored(rig);
    assert_int_equal(events_in(rig), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_confirmed_event_is_there_once_and_open_boots_come_back),
        TEST(test_a_reader_never_holds_up_the_writer),
        TEST(test_a_full_disk_confirms_nothing_and_the_hubs_events_wait_for_room),
        TEST(test_what_overflows_the_queue_is_not_confirmed),
        TEST(test_a_store_that_is_moved_away_is_whole_and_a_new_one_begins),
        TEST(test_the_writer_deletes_what_is_past_its_retention),
        TEST(test_a_newer_or_foreign_store_is_left_alone),
        TEST(test_a_damaged_store_is_left_alone_until_it_is_moved_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
