/* Slurm's PrologSlurmctld. It stays until the hub says that the job's nodes are up, and meanwhile
 * runs the site's own prologs, one after another. Its status is theirs: nothing about the hub can
 * make it fail. Slurm starts it for every job, so it links only libc and inih. */
#include <getopt.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <syslog.h>

#include "io/clock.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/gate/handback.h"
#include "providers/slurm/gate/hold.h"
#include "providers/slurm/gate/settings.h"

/* Set for the site's prologs, so that one that calls the gate starts no endless chain. */
#define NESTED_VARIABLE "MUSTER_GATE"
/* As Slurm reports a prolog that it cannot run. */
#define EXIT_CANNOT_RUN 127
/* A hold that is shorter than this is over before slurmctld can have changed much. */
#define BRIEF_HOLD_USEC USEC_PER_SEC
#define HANDBACK_USEC USEC_PER_MINUTE

static const char help[] =
    "Usage: muster-gate [--config FILE]\n\n"
    "Run by slurmctld as PrologSlurmctld. Holds the job until the hub has seen its nodes up, runs\n"
    "each [gate] prolog meanwhile, and ends with their status, or else with 0.\n\n"
    "  --config FILE  read FILE in place of " CONFIG_DEFAULT_PATH "\n"
    "  --version      print the version\n";

static sigset_t inherited_mask;

/* Slurm discards a prolog's output, so it goes to the system log too. */
static void complain(const char *what, const char *consequence)
{
    CLEANUP(freep) char *clean = text_clean(what, sizeof(struct error), false);
    openlog("muster-gate", LOG_PERROR, LOG_DAEMON);
    syslog(LOG_ERR, "%s%s", clean, consequence);
    closelog();
}

static void on_child(UNUSED int signal_number)
{
}

/* From here SIGCHLD arrives only inside ppoll(), which it interrupts. */
static void catch_children(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, &inherited_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child}, NULL);
}

static void wait_for_hub_or_child(struct hold *hold)
{
    sigset_t mask = inherited_mask;
    sigdelset(&mask, SIGCHLD);
    struct pollfd hub;
    int msec = hold_prepare(hold, &hub);
    struct timespec timeout = {msec / 1000, msec % 1000 * 1000000L};
    ppoll(&hub, 1, msec < 0 ? NULL : &timeout, &mask);
    hold_step(hold);
}

/* It stays in the gate's process group, which is what Slurm kills at a cancel or a timeout. */
static int start_prolog(const char *prolog, pid_t *ret, struct error *err)
{
    CLEANUP(strv_done) struct strv argv = {0};
    int r = gate_prolog_argv(prolog, &argv, err);
    if (r < 0)
        return r;
    CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &inherited_mask);
    r = posix_spawn(ret, argv.items[0], NULL, &attributes, argv.items, environ);
    return r ? error_set(err, -r, "cannot run the prolog %s: %s", argv.items[0], strerror(r)) : 0;
}

/* Returns a wait status. */
static int run_prolog(const char *prolog, struct hold *hold)
{
    struct error err;
    pid_t pid;
    if (start_prolog(prolog, &pid, &err) < 0) {
        complain(err.text, "; correct [gate] prolog");
        return W_EXITCODE(EXIT_CANNOT_RUN, 0);
    }
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    while (waitpid(pid, &status, WNOHANG) == 0)
        wait_for_hub_or_child(hold);
    return status;
}

/* Slurm treats a prolog that was killed differently from one that failed, so end the same way. */
static int exit_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    sigset_t none;
    sigemptyset(&none);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(WTERMSIG(status));
    return EXIT_FAILURE;
}

static int run(const struct gate_plan *plan)
{
    const char *slurm_conf = plan->slurm.conf ?: SLURM_CONF_DEFAULT;
    int64_t allowed = slurm_longest_hold_usec(slurm_prolog_timeout_usec(slurm_conf));
    int64_t began_usec = clock_monotonic_usec();
    struct hold hold;
    catch_children();
    hold_begin(&hold, plan->hub.socket, MIN(plan->gate.max_wait_usec, allowed));
    hold_step(&hold);

    /* Slurm may let a job start after a prolog was killed, so the others must still run. */
    int status = 0;
    STRV_FOREACH(prolog, &plan->prologs) {
        int ended = run_prolog(prolog, &hold);
        status = ended ? ended : status;
        if (ended && WIFEXITED(ended))
            break;
    }
    bool held_last = !status && hold.waiting;
    while (!status && hold.waiting)
        wait_for_hub_or_child(&hold);
    hold_end(&hold);

    int64_t held_usec = clock_monotonic_usec() - began_usec;
    if (held_last && !hold.released && held_usec > BRIEF_HOLD_USEC)
        slurm_outwait_handback(slurm_conf, plan->slurm.bin_dir,
                               began_usec + MIN(held_usec + HANDBACK_USEC, allowed));
    return exit_like(status);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    const char *path = NULL;
    for (int option; (option = getopt_long(argc, argv, "c:hV", options, NULL)) >= 0;) {
        if (option == '?') {
            fputs("Try 'muster-gate --help'.\n", stderr);
            return EXIT_USAGE;
        }
        if (option != 'c')
            return fputs(option == 'h' ? help : "muster-gate " MUSTER_VERSION "\n", stdout) < 0;
        path = optarg;
    }
    if (getenv(NESTED_VARIABLE))
        return EXIT_SUCCESS;
    setenv(NESTED_VARIABLE, "1", 1);

    struct error err;
    CLEANUP(gate_plan_done) struct gate_plan plan;
    if (gate_plan_load(config_choose_file(is_empty(path) ? NULL : path), &plan, &err) < 0) {
        complain(err.text, "; the site's prolog is not known, so the job may not start");
        return EXIT_USAGE;
    }
    STRV_FOREACH(fault, &plan.faults)
        complain(fault, "");
    return run(&plan);
}
