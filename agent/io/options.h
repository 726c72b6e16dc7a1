/* A command's options as a table, over getopt_long. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* One of the fields from flag on says what the option does. */
struct option_row {
    const char *name;
    char letter;       /* its short form, or 0 */
    bool *flag;        /* together with text, the argument is optional */
    const char **text; /* the last argument given */
    struct strv *list; /* every argument given */
    int (*take)(void *target, const char *argument, struct error *err);
    void *target;
    const char *print;             /* prints this, and ends the program */
    const struct option_row *more; /* in the last row, which has no name: the table goes on there */
};

/* command is as it is typed: "muster hub". Afterwards the operands begin at argv[optind]. Bad usage
 * ends the program. With in_order, no option is read after the first operand. */
void options_parse(const char *command, const struct option_row *rows, bool in_order, int argc,
                   char **argv);

/* Prints the fault, unless format is NULL, and where help is. Returns EXIT_USAGE. */
int usage_error(const char *command, const char *format, ...) PRINTF(2, 3);

/* The program's exit code: output that did not reach its file is a failure, whatever code is. */
int finish_output(int code);
