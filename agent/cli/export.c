#include "cli/cli.h"
#include "cli/stores.h"
#include "store/copy.h"

#define OPTION_AFTER_ID 0x100

static const char help[] =
    "Usage: muster export [OPTION...]\n\n"
    "Prints the stored events as JSON Lines, in order of time. It needs no running hub.\n\n"
    "  --since TIME            from then on: 2026-03-02, '2 Mar 09:15', yesterday, 7d\n"
    "  --until TIME            before then; a day is included whole\n"
    "  --after-id ID           only what was stored after the event with this id, in order of\n"
    "                          arrival: for loading a warehouse bit by bit, late events "
    "too\n" STORE_HELP
    "                          give it twice to read a backup controller's store as well\n"
    "  --config FILE           read FILE in place of " CONFIG_DEFAULT_PATH "\n";

static int run(const char *config_path, const struct strv *paths, const struct selection *selection,
               int64_t after_id)
{
    struct error err;
    CLEANUP(config_freep) struct config *config = NULL;
    if (cli_load_config(config_path, &config, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    CLEANUP(db_set_done) struct db_set stores = {0};
    int code = cli_open_stores(config, paths, &stores);
    if (code == EXIT_SUCCESS && store_export(&stores, selection, after_id, stdout, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return code;
}

int command_export(int argc, char **argv)
{
    static const struct option table[] = {
        {"since", required_argument, NULL, OPTION_SINCE},
        {"until", required_argument, NULL, OPTION_UNTIL},
        {"after-id", required_argument, NULL, OPTION_AFTER_ID},
        {"store", required_argument, NULL, OPTION_STORE},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct error err;
    CLEANUP(report_options_done) struct report_options options = {0};
    CLEANUP(strv_done) struct strv paths = {0};
    const char *config_path = NULL, *after = NULL;
    for (int option; (option = getopt_long(argc, argv, "c:h", table, NULL)) >= 0;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == '?')
            return cli_usage_error("export", NULL);
        if (option == OPTION_CONFIG)
            config_path = optarg;
        else if (option == OPTION_STORE)
            strv_add(&paths, optarg);
        else if (option == OPTION_AFTER_ID)
            after = optarg;
        else if (report_option(&options, option, optarg, &err) < 0)
            return cli_usage_error("export", "%s", err.text);
    }
    uint64_t id = 0;
    if (optind < argc)
        return cli_usage_error("export", "unexpected '%s'; events go to standard output",
                               argv[optind]);
    if (after && (!text_to_u64(after, &id) || id > INT64_MAX))
        return cli_usage_error("export", "--after-id: '%s' is not an event's id, or 0", after);
    if (after && paths.count > 1)
        return cli_usage_error("export", "--after-id takes one store, since each has its own ids");
    if (report_options_finish(&options, &err) < 0)
        return cli_usage_error("export", "%s", err.text);
    return run(config_path, &paths, &options.selection, after ? (int64_t)id : -1);
}
