/* The options that `muster report` and `muster analyze` share: which starts, and in what form.
 *
 *     static const struct option table[] = {REPORT_OPTIONS, {"mine", no_argument, NULL, 'm'}, {0}};
 *     while ((option = getopt_long(argc, argv, REPORT_SHORT_OPTIONS "h", table, NULL)) >= 0)
 *         r = report_option(&options, option, optarg, &err);    1: taken, 0: not one of these
 *     r = report_options_finish(&options, &err);
 *
 * Errors of both are the caller's EXIT_USAGE. */
#pragma once

#include <getopt.h>

#include "base/text.h"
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

enum {
    OPTION_SINCE = 0x1000,
    OPTION_UNTIL,
    OPTION_OUTCOME,
    OPTION_BY,
    OPTION_STARTS,
    OPTION_JSON,
    OPTION_CSV,
    OPTION_HTML,
    OPTION_SUMMARY,
    OPTION_TRAIT, /* plus an enum trait */
};

#define REPORT_SHORT_OPTIONS "j:w:nP"
// clang-format off
#define REPORT_OPTIONS                                                              \
    {"since", required_argument, NULL, OPTION_SINCE},                               \
    {"until", required_argument, NULL, OPTION_UNTIL},                               \
    {"job", required_argument, NULL, 'j'},                                          \
    {"node", required_argument, NULL, 'w'},                                         \
    {"cluster", required_argument, NULL, OPTION_TRAIT + TRAIT_CLUSTER},             \
    {"partition", required_argument, NULL, OPTION_TRAIT + TRAIT_PARTITION},         \
    {"nodeset", required_argument, NULL, OPTION_TRAIT + TRAIT_NODESET},             \
    {"machine-type", required_argument, NULL, OPTION_TRAIT + TRAIT_MACHINE_TYPE},   \
    {"zone", required_argument, NULL, OPTION_TRAIT + TRAIT_ZONE},                   \
    {"image", required_argument, NULL, OPTION_TRAIT + TRAIT_IMAGE},                 \
    {"outcome", required_argument, NULL, OPTION_OUTCOME},                           \
    {"by", required_argument, NULL, OPTION_BY},                                     \
    {"starts", no_argument, NULL, OPTION_STARTS},                                   \
    {"summary", no_argument, NULL, OPTION_SUMMARY},                                 \
    {"json", no_argument, NULL, OPTION_JSON},                                       \
    {"csv", no_argument, NULL, OPTION_CSV},                                         \
    {"parsable2", no_argument, NULL, 'P'},                                          \
    {"noheader", no_argument, NULL, 'n'},                                           \
    {"html", required_argument, NULL, OPTION_HTML}
// clang-format on

/* Lines for --help, indented by two, with their texts from column 26. */
extern const char report_options_help[];

/* Keeps argument, which must last. */
int report_option(struct report_options *options, int option, const char *argument,
                  struct error *err);
int report_options_finish(struct report_options *options, struct error *err);
void report_options_done(struct report_options *options);

bool selection_has_time(const struct selection *selection, int64_t at_usec);
bool selection_has_traits(const struct selection *selection, const struct traits *traits);
/* Looks only at the start's job, label and nodes. */
bool selection_has_names(const struct selection *selection, const struct start *start);

/* "machine-type" or "machine_type": an enum trait, BY_DAY or BY_NODE; or -1. */
int grouping_from_name(const char *name);
const char *grouping_name(int by);

/* --job and --node show each start as a waterfall. */
bool report_options_want_waterfalls(const struct report_options *options);
