#include "providers/exec/exec.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"

#define TAIL_SIZE 4096
#define REASON_LIMIT 512
#define EXIT_CANNOT_RUN 127
/* A full pipe holds 64 KiB; more than this after the exit comes from a process left behind. */
#define READS_AFTER_EXIT 32

struct stream {
    int from, to;
    char tail[2 * TAIL_SIZE + 1];
    size_t size;
};

static void pass_chunk(struct stream *stream)
{
    if (stream->size > TAIL_SIZE) {
        memmove(stream->tail, stream->tail + stream->size - TAIL_SIZE, TAIL_SIZE);
        stream->size = TAIL_SIZE;
    }
    char *chunk = stream->tail + stream->size;
    ssize_t count = read(stream->from, chunk, TAIL_SIZE);
    if (count == 0 || (count < 0 && errno != EINTR))
        closep(&stream->from);
    count = MAX(count, 0);
    file_write_fd(stream->to, chunk, count); /* a reader that has gone must not stop the program */
    for (ssize_t i = 0; i < count; i++)
        if (!chunk[i])
            chunk[i] = ' ';
    stream->size += count;
    stream->tail[stream->size] = '\0';
}

/* Passes on what is there within the timeout. Returns whether anything was, or a signal came. */
static bool pass_output(struct stream streams[2], int signals, int timeout_msec)
{
    struct pollfd fds[] = {
        {streams[0].from, POLLIN, 0}, {streams[1].from, POLLIN, 0}, {signals, POLLIN, 0}};
    if (poll(fds, ARRAY_LEN(fds), timeout_msec) <= 0)
        return false;
    for (int i = 0; i < 2; i++)
        if (fds[i].revents)
            pass_chunk(&streams[i]);
    return true;
}

static int wait_for_exit(pid_t pid, struct stream streams[2], int signals)
{
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        pass_output(streams, signals, 1000);
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;)
            if (info.ssi_signo != SIGCHLD)
                kill(pid, (int)info.ssi_signo);
    }
    for (int i = 0; i < READS_AFTER_EXIT && pass_output(streams, -1, 0); i++)
        continue;
    return status;
}

/* A daemon that the program left behind would die of SIGPIPE if nobody read its output. */
static void leave_relay(struct stream streams[2], const sigset_t *original_mask)
{
    if ((streams[0].from < 0 && streams[1].from < 0) || fork() != 0)
        return;
    sigprocmask(SIG_SETMASK, original_mask, NULL);
    while (streams[0].from >= 0 || streams[1].from >= 0)
        pass_output(streams, -1, -1);
    _exit(EXIT_SUCCESS);
}

static int spawn(const char *const *argv, struct stream streams[2], const sigset_t *mask,
                 pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int ends[2][2] = {{-1, -1}, {-1, -1}};
    for (int i = 0; i < 2; i++) {
        /* Without a pipe the program writes where this process does, and only the reason is lost.
         */
        if (pipe2(ends[i], O_CLOEXEC) == 0)
            posix_spawn_file_actions_adddup2(&actions, ends[i][1], streams[i].to);
        streams[i].from = ends[i][0];
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int r = posix_spawnp(ret, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    closep(&ends[0][1]);
    closep(&ends[1][1]);
    return -r;
}

static void describe(const char *program, const struct stream streams[2], struct exec_result *ret)
{
    if (ret->wait_status == 0)
        return;
    CLEANUP(freep) char *complaint = text_last_line(streams[1].tail, REASON_LIMIT);
    CLEANUP(freep) char *output = text_last_line(streams[0].tail, REASON_LIMIT);
    const char *line = *complaint ? complaint : output;
    bool killed = WIFSIGNALED(ret->wait_status);
    error_format(&ret->failure, "%s %s %d%s%s", basename(program),
                 killed ? "was killed by signal" : "exited with",
                 killed ? WTERMSIG(ret->wait_status) : WEXITSTATUS(ret->wait_status),
                 *line ? ": " : "", line);
}

void exec_run(const char *const *argv, void *(*alongside)(void *arg), void *arg,
              struct exec_result *ret)
{
    *ret = (struct exec_result){0};
    static const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t mask, original_mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < ARRAY_LEN(handled); i++)
        sigaddset(&mask, handled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &mask, &original_mask);
    CLEANUP(closep) int signals = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);

    struct stream streams[2] = {{.to = STDOUT_FILENO}, {.to = STDERR_FILENO}};
    pid_t pid;
    int r = spawn(argv, streams, &original_mask, &pid);
    signal(SIGPIPE, SIG_IGN); /* only now, since the program would inherit it */

    pthread_t thread;
    bool threaded = pthread_create(&thread, NULL, alongside, arg) == 0;
    ret->started = r >= 0;
    if (r < 0) {
        ret->wait_status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
        error_format(&ret->failure, "cannot run %s: %s; check [power]", argv[0], strerror(-r));
    } else {
        ret->wait_status = wait_for_exit(pid, streams, signals);
        describe(argv[0], streams, ret);
    }
    if (threaded)
        pthread_join(thread, NULL);
    if (r >= 0)
        leave_relay(streams, &original_mask);
    closep(&streams[0].from);
    closep(&streams[1].from);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

int exec_pass_on(const struct exec_result *result)
{
    if (!WIFSIGNALED(result->wait_status))
        return WEXITSTATUS(result->wait_status);
    int signal_number = WTERMSIG(result->wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the program's own core is the one to keep */
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    return 128 + signal_number;
}
