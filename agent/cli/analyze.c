#include "analyze/analyze.h"
#include "analyze/calendar.h"
#include "cli/cli.h"
#include "cli/providers.h"

static const char help[] =
    "Usage: muster analyze [OPTION...] [FILE...]\n\n"
    "Reads a scheduler's logs, and tells what starts on new nodes cost and what Muster would "
    "save.\n"
    "It needs no privileges, network or configuration. Files may be gzipped, rotated, in any "
    "order,\n"
    "or pasted from a mail. A directory stands for its files, and - or none for standard input.\n\n"
    "  --mask                  replace host names, user names and addresses\n"
    "  --timezone ZONE         the zone of times that name none: Europe/Berlin, UTC or +01:00\n"
    "  --progress              show progress even if standard error is no terminal\n";

enum { OPTION_MASK = 0x100, OPTION_TIMEZONE, OPTION_PROGRESS };

static char *describe_source(const struct strv *paths, bool masked)
{
    if (paths->count > 1)
        return xasprintf("%zu logs", paths->count);
    if (streq(paths->items[0], "-"))
        return xstrdup("standard input");
    return xstrdup(masked ? "a log" : paths->items[0]);
}

static int run(const struct analyze_options *options, const struct report_options *shown,
               const struct strv *paths)
{
    struct error err;
    struct analyzed analyzed;
    if (analyze(options, paths, &analyzed, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    CLEANUP(freep) char *source = describe_source(paths, options->mask);
    CLEANUP(report_freep) struct report *report = report_new(shown, source);
    analyzed_report(&analyzed, options->mask, report);
    int r = report_render(report, stdout, &err);
    return r < 0 ? cli_fail(&err, EXIT_FAILURE) : r;
}

int command_analyze(int argc, char **argv)
{
    static const struct option table[] = {
        REPORT_OPTIONS,
        {"mask", no_argument, NULL, OPTION_MASK},
        {"timezone", required_argument, NULL, OPTION_TIMEZONE},
        {"progress", no_argument, NULL, OPTION_PROGRESS},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct error err;
    CLEANUP(report_options_done) struct report_options shown = {0};
    CLEANUP(mask_freep) struct mask *mask = NULL;
    struct analyze_options options = {.dialects = all_dialects(),
                                      .progress = isatty(STDERR_FILENO) ? stderr : NULL};
    for (int option;
         (option = getopt_long(argc, argv, REPORT_SHORT_OPTIONS "c:h", table, NULL)) >= 0;) {
        int taken = report_option(&shown, option, optarg, &err);
        if (taken < 0)
            return cli_usage_error("analyze", "%s", err.text);
        if (option == OPTION_MASK) {
            options.mask = mask = mask ?: mask_new();
        } else if (option == OPTION_TIMEZONE) {
            if (!(options.zone_given = calendar_set_zone(optarg)))
                return cli_usage_error("analyze",
                                       "'%s' is no zone; write it like Europe/Berlin, "
                                       "UTC or +01:00",
                                       optarg);
        } else if (option == OPTION_PROGRESS) {
            options.progress = stderr;
        } else if (option == 'h') {
            printf("%s%s", help, report_options_help);
            return EXIT_SUCCESS;
        } else if (!taken && option != OPTION_CONFIG) {
            return cli_usage_error("analyze", NULL);
        }
    }
    if (report_options_finish(&shown, &err) < 0)
        return cli_usage_error("analyze", "%s", err.text);

    CLEANUP(strv_done) struct strv paths = {0};
    for (int i = optind; i < argc; i++)
        strv_add(&paths, argv[i]);
    if (!paths.count)
        strv_add(&paths, "-");
    if (strv_contains(&paths, "-") && isatty(STDIN_FILENO))
        fputs("Paste the log, then press Ctrl-D on an empty line.\n", stderr);
    return run(&options, &shown, &paths);
}
