/* The options that `muster report` and `muster analyze` share: which starts, and in what form. */
#pragma once

#include "base/text.h"
#include "io/options.h"
#include "timeline/start.h"

enum report_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV, FORMAT_PARSABLE };

/* Starts are grouped by a trait, or by one of these. */
enum { BY_DAY = TRAIT_COUNT, BY_NODE };

/* Which starts. Zeroed, all of them. */
struct selection {
    int64_t since_usec, until_usec;  /* of the allocation; until is not included; 0 is open */
    struct strv traits[TRAIT_COUNT]; /* any of these, with * and ? as in a shell */
    struct strv jobs, nodes;
    unsigned outcomes; /* 1 << outcome */
};

/* Zeroed, the defaults. */
struct report_options {
    struct selection selection;
    enum report_format format;
    bool no_header;
    bool list_starts, only_summary;
    bool grouped;
    int by; /* enum trait, BY_DAY or BY_NODE */
    const char *html_path;
    const char *compare[2];
    bool fail_on_regression;
    double threshold;   /* the smallest change that counts, as a fraction; 0 for the default */
    struct strv prices; /* of a node-hour: "PRICE" or "MACHINE_TYPE PRICE"; the first that fits */
    const char *currency;
};

/* Lines for --help, indented by two, with their texts from column 26. */
extern const char report_options_help[];

/* As options_parse(), with the command's own rows after the shared ones. */
void report_options_parse(const char *command, const struct option_row *own, int argc, char **argv,
                          struct report_options *options);
/* Its error is the caller's EXIT_USAGE. */
int report_options_finish(struct report_options *options, struct error *err);
void report_options_done(struct report_options *options);

/* For rows whose target is a selection. */
int selection_take_since(void *selection, const char *text, struct error *err);
int selection_take_until(void *selection, const char *text, struct error *err);

bool selection_has_time(const struct selection *selection, int64_t at_usec);
bool selection_has_traits(const struct selection *selection, const struct traits *traits);
/* Looks only at the start's job, label and nodes. */
bool selection_has_names(const struct selection *selection, const struct start *start);

/* "machine-type" or "machine_type": an enum trait, BY_DAY or BY_NODE; or -1. */
int grouping_from_name(const char *name);
const char *grouping_name(int by);

/* --job and --node show each start as a waterfall. */
bool report_options_want_waterfalls(const struct report_options *options);
