#include <getopt.h>

#include "base/text.h"
#include "tests/sim/faults/faults.h"
#include "tests/sim/run.h"

static const char help[] =
    "Usage: muster-sim [--seed N] [--runs K | --faults F] [--trace] [--keep-going]\n\n"
    "Runs the real hub on virtual time against models of Slurm, a cloud and agents, with faults.\n"
    "Exits with 1 on a broken promise. The same arguments print the same text.\n\n"
    "  --seed N      the first run's seed; each further run has the next (default 1)\n"
    "  --runs K      how many runs (default 1)\n"
    "  --faults F    run until F faults have taken effect\n"
    "  --trace       print all that happens\n"
    "  --keep-going  do not stop at the first broken promise\n";

struct options {
    uint64_t seed, runs, faults;
    bool keep_going;
};

static bool read_options(int argc, char **argv, struct options *ret)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'},
        {"runs", required_argument, NULL, 'r'},
        {"faults", required_argument, NULL, 'f'},
        {"trace", no_argument, NULL, 't'},
        {"keep-going", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *ret = (struct options){.seed = 1, .runs = 1};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) >= 0;) {
        uint64_t *number = option == 's'   ? &ret->seed
                           : option == 'r' ? &ret->runs
                           : option == 'f' ? &ret->faults
                                           : NULL;
        if (option == 'h')
            exit(fputs(help, stdout) < 0);
        if (number && !text_to_u64(optarg, number))
            fprintf(stderr, "muster-sim: found '%s'; give a whole number\n", optarg);
        if (option == '?' || (number && !text_to_u64(optarg, number)))
            return false;
        tracing |= option == 't';
        ret->keep_going |= option == 'k';
    }
    return optind == argc;
}

static void print_totals(const struct totals *totals, uint64_t broken)
{
    for (enum fault fault = 0; !tracing && fault < FAULT_KINDS; fault++)
        printf("%9" PRIu64 "  %s\n", fault_counts[fault], fault_name(fault));
    printf("%" PRIu64 " runs, %" PRIu64 " jobs in %" PRIu64 " attempts, %" PRId64 " hours, %" PRIu64
           " steps, digest %016" PRIx64 "\n%" PRIu64 " faults, %" PRIu64 " broken promises\n",
           totals->runs, totals->jobs, totals->attempts, totals->virtual_time / USEC_PER_HOUR,
           totals->steps, totals->digest, faults_so_far(), broken);
}

int main(int argc, char **argv)
{
    struct options options;
    if (!read_options(argc, argv, &options)) {
        fputs(help, stderr);
        return EXIT_USAGE;
    }
    /* So that a trace is whole up to a crash. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct totals totals = {0};
    uint64_t broken = 0;
    for (uint64_t seed = options.seed;
         (totals.runs < options.runs || faults_so_far() < options.faults) &&
         (!broken || options.keep_going);
         seed++) {
        const char *promise = run_seed(seed, &totals);
        broken += promise != NULL;
        if (promise)
            printf("seed %" PRIu64 ": %s\n", seed, promise);
        if (promise && !tracing && !options.keep_going)
            printf("Replay it with: muster-sim --seed %" PRIu64 " --trace\n", seed);
    }
    print_totals(&totals, broken);
    return broken ? EXIT_FAILURE : EXIT_SUCCESS;
}
