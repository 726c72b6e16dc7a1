#include <getopt.h>

#include "cli/cli.h"
#include "cli/stores.h"
#include "store/copy.h"

static const char help[] =
    "Usage: muster backup [OPTION...] FILE\n\n"
    "Copies the store as it is at one moment to the new FILE, while the hub goes on.\n"
    "'muster report --store FILE' reads the copy.\n\n"
    "  --store PATH   copy this store, and not the one in [hub] state_dir\n"
    "  --config FILE  read FILE in place of " CONFIG_DEFAULT_PATH "\n";

int command_backup(int argc, char **argv)
{
    static const struct option table[] = {
        {"store", required_argument, NULL, OPTION_STORE},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(strv_done) struct strv paths = {0};
    const char *config_path = NULL;
    for (int option; (option = getopt_long(argc, argv, "c:h", table, NULL)) >= 0;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == OPTION_CONFIG)
            config_path = optarg;
        else if (option == OPTION_STORE)
            strv_add(&paths, optarg);
        else
            return cli_usage_error("backup", NULL);
    }
    if (argc - optind != 1 || paths.count > 1)
        return cli_usage_error("backup", "name one file to write, and at most one store");

    struct error err;
    CLEANUP(config_freep) struct config *config = NULL;
    if (cli_load_config(config_path, &config, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    CLEANUP(db_set_done) struct db_set stores = {0};
    int code = cli_open_stores(config, &paths, &stores);
    if (code == EXIT_SUCCESS && store_backup(stores.items[0], argv[optind], &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return code;
}
