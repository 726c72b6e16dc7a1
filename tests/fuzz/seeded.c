/* In place of libFuzzer, for make test: a target's seeds, and the same changes to them every time.
 * It needs no clang and no third build of the library. */
#include <glob.h>

#include "base/file.h"
#include "fuzz.h"
#include "tests/unit/support.h"

#define CHANGES_OF_A_SEED 400
#define INPUT_LIMIT 16384

struct input {
    uint8_t bytes[INPUT_LIMIT];
    size_t size;
};

static void splice(struct input *input, size_t at, size_t cut, const void *text, size_t length)
{
    if (input->size - cut + length > INPUT_LIMIT)
        return;
    uint8_t copy[INPUT_LIMIT];
    memcpy(copy, text, length);
    memmove(input->bytes + at + length, input->bytes + at + cut, input->size - at - cut);
    memcpy(input->bytes + at, copy, length);
    input->size = input->size - cut + length;
}

/* The first byte stays, and so does the parser. */
static void change(struct input *input, uint64_t *state)
{
    static const char *const words[] = {"\n",
                                        " ",
                                        "\"",
                                        "[",
                                        "]",
                                        "{",
                                        "-",
                                        ",",
                                        "|",
                                        "=",
                                        "0",
                                        "4294967296",
                                        "-1",
                                        ";",
                                        "\xff",
                                        "%s",
                                        "9223372036854775807"};
    size_t at = 1 + test_random(state) % MAX(input->size, 1), left = input->size - at;
    size_t span = test_random(state) % (MIN(left, 24) + 1);
    const char *word = words[test_random(state) % ARRAY_LEN(words)];
    uint8_t byte = test_random(state);
    switch (test_random(state) % 6) {
    case 0:
        splice(input, at, MIN(left, 1), &byte, 1);
        break;
    case 1:
        splice(input, at, span, "", 0);
        break;
    case 2:
        splice(input, at, 0, input->bytes + at, span);
        break;
    case 3:
        input->size = at + span;
        break;
    default:
        splice(input, at, span % 3, word, strlen(word));
    }
}

static void each_seed(void (*use)(const char *path, const struct input *seed, void *arg), void *arg)
{
    CLEANUP(freep) char *pattern = xasprintf("tests/fuzz/seeds/%s/*", fuzz_name);
    CLEANUP(globfree) glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) != 0)
        fail_msg("nothing matches %s; run this from the top of the checkout", pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct input seed;
        CLEANUP(freep) char *text = NULL;
        assert_int_equal(file_read(found.gl_pathv[i], INPUT_LIMIT, &text, &seed.size, NULL), 0);
        assert_true(seed.size > 0);
        memcpy(seed.bytes, text, seed.size);
        use(found.gl_pathv[i], &seed, arg);
    }
}

/* A seed named bug-* once broke a parser, and need not be valid. */
static void note_accepted(const char *path, const struct input *seed, void *accepted)
{
    if (fuzz_one(seed->bytes, seed->size))
        ((bool *)accepted)[seed->bytes[0]] = true;
    else if (!strstr(path, "/bug-"))
        fail_msg("%s is refused, so it leads the fuzzer nowhere", path);
}

static void test_every_parser_has_a_seed_that_it_accepts(UNUSED void **state)
{
    bool accepted[256] = {0};
    each_seed(note_accepted, accepted);
    for (const struct fuzz_parser *parser = fuzz_parsers; parser->parse; parser++)
        if (!accepted[(uint8_t)parser->letter])
            fail_msg("no seed of %s begins with '%c'", fuzz_name, parser->letter);
}

static void try_changes(UNUSED const char *path, const struct input *seed, UNUSED void *arg)
{
    uint64_t state = seed->size;
    for (unsigned i = 0; i < CHANGES_OF_A_SEED; i++) {
        struct input input = *seed;
        for (unsigned count = 1 + i % 3; count; count--)
            change(&input, &state);
        fuzz_one(input.bytes, input.size);
    }
}

static void test_changed_seeds_break_no_promise(UNUSED void **state)
{
    each_seed(try_changes, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_parser_has_a_seed_that_it_accepts),
        cmocka_unit_test(test_changed_seeds_break_no_promise),
    };
    return cmocka_run_group_tests_name(fuzz_name, tests, NULL, NULL);
}
