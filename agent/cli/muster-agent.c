/* With no command, runs the agent. */
#include <getopt.h>

#include "cli/agent.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "io/log.h"
#include "node/agent.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"check", command_agent_check, "run the readiness checks by hand"},
    {"doctor", command_agent_doctor, "find what in this node's set-up costs time or jobs"},
};

static void print_help(void)
{
    fputs("Usage: muster-agent [--config FILE]\n"
          "       muster-agent COMMAND [OPTION...]\n\n"
          "Checks this node, starts the scheduler's daemon, and tells the hub the moment it is\n"
          "ready. It stays in the foreground.\n\n",
          stdout);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        printf("  %-14s %s\n", commands[i].name, commands[i].summary);
    fputs("\n  --config FILE  read FILE in place of " CONFIG_DEFAULT_PATH "\n"
          "  --version      print the version\n\n"
          "See muster-agent(8).\n",
          stdout);
}

/* The command is at argv[at], perhaps behind --config. */
static int run_command(int argc, char **argv, int at)
{
    char *name = argv[at];
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (!streq(name, commands[i].name))
            continue;
        memmove(argv + 2, argv + 1, (at - 1) * sizeof *argv);
        argv[1] = name;
        optind = 0;
        return commands[i].run(argc - 1, argv + 1);
    }
    return agent_usage_error(name);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    int64_t began_usec = clock_boot_usec();
    const char *config_path = NULL;
    for (int option; (option = getopt_long(argc, argv, "+c:hV", options, NULL)) >= 0;) {
        if (option == OPTION_CONFIG) {
            config_path = optarg;
        } else if (option == 'h') {
            print_help();
            return EXIT_SUCCESS;
        } else if (option == 'V') {
            puts("muster-agent " MUSTER_VERSION);
            return EXIT_SUCCESS;
        } else {
            return agent_usage_error(NULL);
        }
    }
    if (optind < argc)
        return run_command(argc, argv, optind);

    struct error err;
    CLEANUP(node_setup_done) struct node_setup setup;
    if (node_setup_load(config_path, &setup, &err) < 0)
        return cli_fail(&err, EXIT_USAGE);
    log_with_timestamps();
    if (agent_run(&setup.settings, &setup.checks, began_usec, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int code = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    log_error("cannot write the output: %m");
    return code ? code : EXIT_FAILURE;
}
