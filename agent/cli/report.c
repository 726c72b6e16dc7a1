#include "cli/cli.h"
#include "cli/stores.h"
#include "report/fleet.h"
#include "report/settings.h"
#include "store/reader.h"

enum { OPTION_COMPARE = 0x100, OPTION_FAIL, OPTION_THRESHOLD, OPTION_PRICE };

static const char help_head[] =
    "Usage: muster report [OPTION...]\n\n"
    "Shows where the time from submission to first task went, for jobs whose nodes had to boot.\n"
    "It reads the store, and needs no running hub.\n\n";

static const char help_tail[] =
    "  --compare A B           compare two images, machine types or periods: image=v1 image=v2,\n"
    "                          or 14d..7d 7d..now\n"
    "  --fail-on-regression    exit with 1 if a phase is clearly slower in B\n"
    "  --threshold PERCENT     the smallest change of a phase that counts (5)\n"
    "  --price PRICE           of a node-hour, or MACHINE_TYPE=PRICE; may be repeated\n" STORE_HELP
    "                          give it twice to read a backup controller's store as well\n"
    "  --config FILE           read FILE in place of " CONFIG_DEFAULT_PATH "\n";

struct arguments {
    struct report_options options;
    struct strv stores;
    const char *config_path;
    bool help;
};

static void arguments_done(struct arguments *a)
{
    report_options_done(&a->options);
    strv_done(&a->stores);
}

static int set_threshold(struct report_options *options, const char *text, struct error *err)
{
    char *end;
    options->threshold = strtod(text, &end) / 100;
    if (options->threshold > 0 && options->threshold <= 100 && (!*end || streq(end, "%")))
        return 0;
    return error_set(err, -EINVAL, "--threshold: '%s' is not a percentage above 0, like 5", text);
}

/* Leaves err empty if getopt has complained. */
static int take_option(struct arguments *a, int option, char **argv, struct error *err)
{
    if (option == OPTION_COMPARE) {
        if (!argv[optind] || after_prefix(argv[optind], "--"))
            return error_set(err, -EINVAL, "--compare needs two things to compare, like v1 v2");
        a->options.compare[0] = optarg;
        a->options.compare[1] = argv[optind++];
    } else if (option == OPTION_FAIL) {
        a->options.fail_on_regression = true;
    } else if (option == OPTION_THRESHOLD) {
        return set_threshold(&a->options, optarg, err);
    } else if (option == OPTION_PRICE) {
        strv_add(&a->options.prices, optarg);
        return price_check(optarg, err);
    } else if (option == OPTION_STORE) {
        strv_add(&a->stores, optarg);
    } else if (option == OPTION_CONFIG) {
        a->config_path = optarg;
    } else if (option == 'h') {
        a->help = true;
    } else {
        return report_option(&a->options, option, optarg, err) > 0 ? 0 : -EINVAL;
    }
    return 0;
}

static int parse_arguments(int argc, char **argv, struct arguments *a, struct error *err)
{
    static const struct option table[] = {
        REPORT_OPTIONS,
        {"compare", required_argument, NULL, OPTION_COMPARE},
        {"fail-on-regression", no_argument, NULL, OPTION_FAIL},
        {"threshold", required_argument, NULL, OPTION_THRESHOLD},
        {"price", required_argument, NULL, OPTION_PRICE},
        {"store", required_argument, NULL, OPTION_STORE},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option;
         (option = getopt_long(argc, argv, REPORT_SHORT_OPTIONS "c:h", table, NULL)) >= 0;)
        if (take_option(a, option, argv, err) < 0)
            return -EINVAL;
    if (optind < argc)
        return error_set(err, -EINVAL,
                         "unexpected '%s'; name a job with --job, and a store with --store",
                         argv[optind]);
    if ((a->options.fail_on_regression || a->options.threshold > 0) && !a->options.compare[0])
        return error_set(err, -EINVAL, "--fail-on-regression and --threshold need --compare A B");
    if (a->options.grouped && a->options.compare[0])
        return error_set(err, -EINVAL, "choose one of --by and --compare");
    return report_options_finish(&a->options, err);
}

static int run(struct arguments *a, struct config *config)
{
    CLEANUP(db_set_done) struct db_set stores = {0};
    int code = cli_open_stores(config, &a->stores, &stores);
    if (code != EXIT_SUCCESS)
        return code;
    CLEANUP(freep) char *given = strv_join(&a->stores, " and ");
    CLEANUP(report_freep)
    struct report *report = report_new(&a->options, *given ? given : db_path(stores.items[0]));
    struct error err;
    int r = store_read_report(&stores, &a->options, report, &err);
    db_set_done(&stores); /* a pager must not keep the hub's log from being folded in */
    if (r >= 0)
        r = report_render(report, stdout, &err);
    if (r < 0)
        return cli_fail(&err, r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE);
    return r ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_report(int argc, char **argv)
{
    struct error err = {""};
    CLEANUP(arguments_done) struct arguments a = {0};
    if (parse_arguments(argc, argv, &a, &err) < 0)
        return *err.text ? cli_usage_error("report", "%s", err.text)
                         : cli_usage_error("report", NULL);
    if (a.help) {
        printf("%s%s%s", help_head, report_options_help, help_tail);
        return EXIT_SUCCESS;
    }
    CLEANUP(config_freep) struct config *config = NULL;
    struct report_settings settings;
    if (cli_load_config(a.config_path, &config, &err) < 0 ||
        report_settings_read(config, &settings, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    a.options.currency = settings.currency;
    if (!a.options.prices.count)
        STRV_FOREACH(price, &settings.price)
            strv_add(&a.options.prices, price);
    return run(&a, config);
}
