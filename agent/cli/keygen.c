#include "cli/cli.h"
#include "config/cluster.h"

#define MUNGE_KEY_DEFAULT "/etc/munge/munge.key"

static const char help[] =
    "Usage: muster keygen [--from-munge[=MUNGE_KEY]] [FILE]\n\n"
    "Writes a new cluster key to FILE (default: [cluster] key_file), readable by its owner alone.\n"
    "An existing file is never overwritten.\n\n"
    "  --from-munge[=MUNGE_KEY]  derive the key from the MUNGE key (" MUNGE_KEY_DEFAULT "),\n"
    "                            so that every host that has that key gets the same one\n"
    "  --config FILE             read FILE in place of " CONFIG_DEFAULT_PATH "\n";

static int write_key(const char *path, const char *munge_path)
{
    struct error err;
    CLEANUP(key_wipe) struct key key;
    key_random(&key);
    if ((munge_path && key_from_munge(munge_path, &key, &err) < 0) ||
        key_save(path, &key, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}

int command_keygen(int argc, char **argv)
{
    const char *munge_path = NULL, *config_path = NULL;
    bool from_munge = false;
    const struct option_row rows[] = {
        {"from-munge", .flag = &from_munge, .text = &munge_path},
        {"config", 'c', .text = &config_path},
        {"help", 'h', .print = help},
        {0},
    };
    options_parse("muster keygen", rows, false, argc, argv);
    /* Two operands are "--from-munge MUNGE_KEY FILE", without the '=' that getopt wants. */
    if (from_munge && !munge_path)
        munge_path = argc - optind == 2 ? argv[optind++] : MUNGE_KEY_DEFAULT;
    if (argc - optind > 1)
        return usage_error("muster keygen", "expected one file, and found %d", argc - optind);
    if (optind < argc)
        return write_key(argv[optind], munge_path);

    struct error err;
    CLEANUP(config_freep) struct config *config = NULL;
    struct cluster_config cluster;
    if (cli_load_config(config_path, &config, &err) < 0 ||
        config_read(config, &cluster_section, NULL, &cluster, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    return write_key(cluster.key_file, munge_path);
}
