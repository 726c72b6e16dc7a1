#include <sys/stat.h>

#include "base/file.h"
#include "node/spool.h"
#include "proto/event.h"
#include "support.h"

static const struct boot_marks marks = {"kernel-a", 100 * USEC_PER_SEC, 0};

static struct spool *open_in(const char *directory, struct boot_marks now, enum boot_kind expected)
{
    CLEANUP(freep) char *fallback = xasprintf("%s/run", directory);
    struct spool *spool;
    enum boot_kind kind;
    assert_int_equal(spool_open(directory, fallback, &now, &spool, &kind, NULL), 0);
    assert_int_equal(kind, expected);
    return spool;
}

static json_t *all_events(const struct spool *spool)
{
    int64_t last;
    return spool_events_after(spool, 0, SIZE_MAX, SIZE_MAX, &last);
}

static void test_what_makes_another_boot(UNUSED void **state)
{
    static const struct {
        struct boot_marks now;
        enum boot_kind kind;
    } cases[] = {
        {{"kernel-a", 300 * USEC_PER_SEC, 0}, BOOT_SAME},
        {{"kernel-a", 300 * USEC_PER_SEC, 20 * USEC_PER_MSEC}, BOOT_SAME},
        {{"kernel-b", 300 * USEC_PER_SEC, 0}, BOOT_FRESH},
        {{"kernel-a", 150 * USEC_PER_SEC, 0}, BOOT_FRESH},
        {{"kernel-a", 900 * USEC_PER_SEC, 600 * USEC_PER_SEC}, BOOT_RESUMED},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(test_directory_remove) char *directory = test_directory();
        struct spool *first = open_in(directory, marks, BOOT_FRESH);
        spool_add(first, EVENT_READY, 200 * USEC_PER_SEC, NULL);
        spool_note(first, "ready", json_true());
        CLEANUP(freep) char *boot = xstrdup(spool_boot(first));
        struct key key = *spool_private_key(first);
        spool_free(first);

        CLEANUP(spool_freep) struct spool *second = open_in(directory, cases[i].now, cases[i].kind);
        bool kept = cases[i].kind != BOOT_FRESH;
        assert_int_equal(streq(boot, spool_boot(second)), kept);
        assert_int_equal(key_equal(&key, spool_private_key(second)), kept);
        assert_int_equal(spool_last_seq(second), kept);
        assert_int_equal(json_object_size(spool_notes(second)), kept);
    }
}

static void test_a_file_cut_anywhere_gives_whole_events_or_a_new_boot(UNUSED void **state)
{
    CLEANUP(test_directory_remove) char *directory = test_directory();
    CLEANUP(freep) char *path = xasprintf("%s/spool", directory);
    struct spool *spool = open_in(directory, marks, BOOT_FRESH);
    spool_add(spool, EVENT_IDENTITY, 1, NULL);
    spool_add(spool, EVENT_READY, 2, NULL);
    spool_free(spool);
    CLEANUP(freep) char *text = NULL;
    assert_int_equal(file_read(path, 4096, &text, NULL, NULL), 0);
    for (size_t size = 0, lines = 0; text[size]; size++) {
        lines += text[size] == '\n';
        FILE *file = fopen(path, "w");
        fwrite(text, 1, size, file);
        fclose(file);
        spool = open_in(directory, marks, lines ? BOOT_SAME : BOOT_FRESH);
        assert_int_equal(spool_last_seq(spool), lines ? lines - 1 : 0);
        spool_free(spool);
    }
}

static void test_random_use_loses_nothing_and_repeats_no_seq(UNUSED void **state)
{
    CLEANUP(test_directory_remove) char *directory = test_directory();
    CLEANUP(spool_freep) struct spool *spool = open_in(directory, marks, BOOT_FRESH);
    char padding[2000] = "";
    memset(padding, 'x', sizeof padding - 1);
    uint64_t seed = 7;
    int64_t added = 0, acked = 0;
    for (int step = 0; step < 3000; step++) {
        uint64_t draw = test_random(&seed) % 100;
        if (draw < 70) {
            spool_add(spool, EVENT_TASK, 1, json_pack("{sI ss}", "n", ++added, "pad", padding));
        } else if (draw < 99) {
            JSON_AUTO json_t *batch = spool_events_after(spool, acked, 4, 7000, &(int64_t){0});
            assert_int_equal(json_array_size(batch), MIN(added - acked, 3));
            for (size_t i = 0; i < json_array_size(batch); i++) {
                const json_t *event = json_array_get(batch, i);
                assert_int_equal(json_get_integer(event, "seq", 0), ++acked);
                assert_int_equal(json_get_integer(json_object_get(event, "data"), "n", 0), acked);
            }
            spool_forget(spool, acked);
        } else {
            spool_free(spool);
            spool = open_in(directory, marks, BOOT_SAME);
        }
    }
    CLEANUP(freep) char *path = xasprintf("%s/spool", directory);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_true(status.st_size < SPOOL_BYTES_LIMIT);
}

static void test_a_full_spool_drops_old_tasks_and_keeps_the_boot(UNUSED void **state)
{
    CLEANUP(test_directory_remove) char *directory = test_directory();
    CLEANUP(spool_freep) struct spool *spool = open_in(directory, marks, BOOT_FRESH);
    spool_add(spool, EVENT_READY, 1, NULL);
    for (int i = 0; i < SPOOL_EVENTS_LIMIT + 9; i++)
        spool_add(spool, EVENT_TASK, 2, NULL);
    JSON_AUTO json_t *events = all_events(spool);
    assert_int_equal(json_array_size(events), SPOOL_EVENTS_LIMIT);
    assert_string_equal(json_get_string(json_array_get(events, 0), "type"), "ready");
    assert_int_equal(json_get_integer(json_array_get(events, 1), "seq", 0), 12);
}

static void test_with_nowhere_to_write_it_works_from_memory(UNUSED void **state)
{
    CLEANUP(spool_freep) struct spool *spool = open_in("/dev/null/none", marks, BOOT_FRESH);
    spool_add(spool, EVENT_READY, 1, NULL);
    JSON_AUTO json_t *events = all_events(spool);
    assert_int_equal(json_array_size(events), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_makes_another_boot),
        cmocka_unit_test(test_a_file_cut_anywhere_gives_whole_events_or_a_new_boot),
        cmocka_unit_test(test_random_use_loses_nothing_and_repeats_no_seq),
        cmocka_unit_test(test_a_full_spool_drops_old_tasks_and_keeps_the_boot),
        cmocka_unit_test(test_with_nowhere_to_write_it_works_from_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
