/* muster analyze, from a file's bytes to the report, with every scheduler's dialect. */
#include <time.h>

#include "base/json.h"
#include "cli/cli.h"
#include "fuzz.h"

/* Returns what it printed, or NULL if it found no log. */
static char *analyze(const char *text, size_t size, const char *option, const char *other)
{
    const char *argv[] = {"analyze", option, other, fuzz_file("log", text, size), NULL};
    CLEANUP(freep) char *output = NULL;
    size_t length;
    FILE *real_out = stdout, *real_error = stderr;
    stdout = must(open_memstream(&output, &length));
    stderr = must(fopen("/dev/null", "we"));
    /* The last run may have taken its zone from its log. */
    setenv("TZ", "UTC", true);
    tzset();
    optind = 0;
    int code = command_analyze((int)ARRAY_LEN(argv) - 1, (char **)argv);
    fclose(stdout);
    fclose(stderr);
    stdout = real_out;
    stderr = real_error;
    FUZZ_CHECK(code == EXIT_SUCCESS || code == EXIT_FAILURE);
    return code == EXIT_SUCCESS ? TAKE(output) : NULL;
}

static void check_start(json_t *start)
{
    double sum = json_number_value(json_object_get(start, "unknown"));
    double total = json_number_value(json_object_get(start, "total"));
    FUZZ_CHECK(sum >= 0);
    const char *name;
    json_t *phase;
    json_object_foreach(json_object_get(start, "phases"), name, phase) {
        FUZZ_CHECK(json_number_value(phase) >= 0);
        sum += json_number_value(phase);
    }
    FUZZ_CHECK(sum - total < 0.01 && total - sum < 0.01);
}

static bool as_json(char *text, size_t size)
{
    CLEANUP(freep) char *output = analyze(text, size, "--json", "--timezone=+01:00");
    if (!output)
        return false;
    JSON_AUTO json_t *report = json_loads(output, 0, NULL);
    const json_t *starts = json_object_get(report, "starts");
    FUZZ_CHECK(json_is_array(starts));
    for (size_t i = 0; i < json_array_size(starts); i++)
        check_start(json_array_get(starts, i));
    return true;
}

static bool as_masked_text(char *text, size_t size)
{
    CLEANUP(freep) char *output = analyze(text, size, "--mask", "--starts");
    FUZZ_CHECK(!output || !strchr(output, '\033'));
    return output;
}

const char fuzz_name[] = "logs";
const struct fuzz_parser fuzz_parsers[] = {{'j', as_json}, {'m', as_masked_text}, {0}};
