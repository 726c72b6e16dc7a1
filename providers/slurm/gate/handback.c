#include "providers/slurm/gate/handback.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/text.h"
#include "io/clock.h"
#include "providers/slurm/own_controller.h"

/* A question that fails sooner than this was refused, or could not be asked. */
#define SILENCE_USEC (2 * USEC_PER_SEC)

static bool ask(const char *directory, int conf_fd, pid_t *ret)
{
    CLEANUP(freep) char *program = xasprintf("%s/scontrol", directory);
    CLEANUP(freep) char *conf = xasprintf("SLURM_CONF=/proc/%d/fd/%d", (int)getpid(), conf_fd);
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    return posix_spawn(ret, program, &files, NULL, (char *[]){program, "show", "config", NULL},
                       (char *[]){conf, NULL}) == 0;
}

static bool succeeds_by(pid_t pid, int64_t deadline_usec)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (clock_monotonic_usec() >= deadline_usec) {
            kill(pid, SIGKILL);
            return false;
        }
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 100000000});
    }
    return status == 0;
}

static bool is_silent(const char *bin_dir, int conf_fd, int64_t deadline_usec)
{
    int64_t asked_usec = clock_monotonic_usec();
    pid_t pid;
    /* A prolog has no PATH. */
    bool asked = bin_dir ? ask(bin_dir, conf_fd, &pid)
                         : ask("/usr/local/bin", conf_fd, &pid) || ask("/usr/bin", conf_fd, &pid);
    return asked && !succeeds_by(pid, deadline_usec) &&
           clock_monotonic_usec() - asked_usec > SILENCE_USEC;
}

void slurm_outwait_handback(const char *conf_path, const char *bin_dir, int64_t deadline_usec)
{
    CLEANUP(freep) char *text = NULL;
    if (slurm_conf_for_backup(conf_path, HOST_NAME, &text, NULL) < 0 || !*text)
        return;
    CLEANUP(closep) int conf_fd = slurm_conf_in_memory(text);
    while (conf_fd >= 0 && clock_monotonic_usec() < deadline_usec &&
           is_silent(bin_dir, conf_fd, deadline_usec))
        continue;
}
