#include "io/options.h"

#include <getopt.h>

#include "io/log.h"

#define FIRST_LONG_ONLY 0x100
#define OPTIONS_PER_COMMAND 64

int usage_error(const char *command, const char *format, ...)
{
    if (format) {
        char text[512];
        FORMAT_INTO(text, format);
        log_error("%s", text);
    }
    fprintf(stderr, "Try '%s --help'.\n", command);
    return EXIT_USAGE;
}

int finish_output(int code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    log_error("cannot write the output: %m");
    return code ? code : EXIT_FAILURE;
}

static void apply(const char *command, const struct option_row *row)
{
    struct error err;
    if (row->flag)
        *row->flag = true;
    if (row->text)
        *row->text = optarg;
    if (row->list)
        strv_add(row->list, optarg);
    if (row->take && row->take(row->target, optarg, &err) < 0)
        exit(usage_error(command, "%s", err.text));
    if (row->print)
        exit(finish_output(fputs(row->print, stdout) < 0));
}

void options_parse(const char *command, const struct option_row *rows, bool in_order, int argc,
                   char **argv)
{
    const struct option_row *by_value[FIRST_LONG_ONLY + OPTIONS_PER_COMMAND] = {0};
    struct option table[OPTIONS_PER_COMMAND + 1] = {0};
    char letters[2 * OPTIONS_PER_COMMAND + 2], *end = stpcpy(letters, in_order ? "+" : "");
    for (int i = 0; rows->name && i < OPTIONS_PER_COMMAND; i++) {
        int has_arg = !rows->text && !rows->list && !rows->take ? no_argument
                      : rows->flag                              ? optional_argument
                                                                : required_argument;
        table[i] = (struct option){rows->name, has_arg, NULL, rows->letter ?: FIRST_LONG_ONLY + i};
        by_value[table[i].val] = rows;
        if (rows->letter)
            end += sprintf(end, "%c%s", rows->letter, has_arg ? ":" : "");
        rows = rows[1].more ?: rows + 1;
    }
    optind = 0;
    for (int value; (value = getopt_long(argc, argv, letters, table, NULL)) >= 0;) {
        if (!by_value[value])
            exit(usage_error(command, NULL));
        apply(command, by_value[value]);
    }
}
