#include "io/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/text.h"

#define EXIT_CANNOT_RUN 127
/* A full pipe holds 64 KiB; more than this after the exit comes from a process left behind. */
#define READS_AFTER_EXIT 64

struct stream {
    struct child *child;
    int fd;
    sd_event_source *source;
    struct buffer bytes;
};

struct child {
    char *name;
    pid_t pid;
    int start_error;
    size_t output_limit;
    int64_t timeout_usec;
    struct stream out, tail;
    sd_event_source *exit_source;
    struct timer deadline;
    child_done_fn *done;
    void *arg;
};

static void stream_close(struct stream *stream)
{
    source_close(&stream->source);
    closep(&stream->fd);
}

static void child_free(struct child *child)
{
    stream_close(&child->out);
    stream_close(&child->tail);
    source_close(&child->exit_source);
    timer_done(&child->deadline);
    buffer_done(&child->out.bytes);
    buffer_done(&child->tail.bytes);
    free(child->name);
    free(child);
}

static int on_reaped(sd_event_source *source, UNUSED const siginfo_t *info, UNUSED void *arg)
{
    sd_event_source_unref(source);
    return 0;
}

void child_abandon(struct child *child)
{
    if (!child)
        return;
    sd_event *loop = child->exit_source ? sd_event_source_get_event(child->exit_source) : NULL;
    pid_t pid = child->pid;
    sd_event_ref(loop);
    child_free(child);
    /* A source that the loop owns, so that the process leaves no zombie. */
    if (loop)
        sd_event_add_child(loop, NULL, pid, WEXITED, on_reaped, NULL);
    sd_event_unref(loop);
}

void child_cancel(struct child *child)
{
    if (child && child->pid > 0)
        kill(-child->pid, SIGKILL);
    child_abandon(child);
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

static void report(struct child *child, const char *what, int exit_code, bool timed_out)
{
    char nothing[1] = "";
    const char *tail = child->tail.bytes.data ?: "";
    CLEANUP(freep) char *last = text_last_line(tail, 300);
    CLEANUP(freep)
    char *failure =
        what ? xasprintf("%s %s%s%s", child->name, what, *last ? ": " : "", last) : NULL;
    const struct child_result result = {
        .failure = failure,
        .exit_code = exit_code,
        .timed_out = timed_out,
        .output = child->out.bytes.data ?: nothing,
        .output_size = child->out.bytes.size,
        .tail = tail,
    };
    child->done(&result, child->arg);
}

static bool over_limit(const struct child *child)
{
    return child->out.bytes.size > child->output_limit;
}

/* Returns whether more may be there. */
static bool stream_read(struct stream *stream)
{
    char chunk[16384];
    ssize_t count = stream->fd < 0 ? 0 : read(stream->fd, chunk, sizeof chunk);
    if (count <= 0) {
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            stream_close(stream);
        return false;
    }
    buffer_add(&stream->bytes, chunk, count);
    if (stream == &stream->child->tail && stream->bytes.size > CHILD_TAIL_SIZE)
        buffer_drop(&stream->bytes, stream->bytes.size - CHILD_TAIL_SIZE);
    if (over_limit(stream->child)) {
        kill(-stream->child->pid, SIGKILL);
        stream_close(stream);
    }
    return true;
}

static int on_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                       void *arg)
{
    stream_read(arg);
    return 0;
}

static void drain(struct child *child)
{
    for (int i = 0; i < READS_AFTER_EXIT && stream_read(&child->out); i++) {
    }
    for (int i = 0; i < READS_AFTER_EXIT && stream_read(&child->tail); i++) {
    }
}

static int on_exited(UNUSED sd_event_source *source, const siginfo_t *info, void *arg)
{
    struct child *child = arg;
    drain(child);
    bool exited = info->si_code == CLD_EXITED && !over_limit(child);
    char what[80];
    if (over_limit(child))
        snprintf(what, sizeof what, "printed more than %zu bytes", child->output_limit);
    else
        snprintf(what, sizeof what, exited ? "exited with %d" : "was killed by signal %d",
                 info->si_status);
    report(child, exited && info->si_status == 0 ? NULL : what, exited ? info->si_status : -1,
           false);
    child_free(child);
    return 0;
}

static void on_deadline(void *arg)
{
    struct child *child = arg;
    char what[160];
    if (child->start_error)
        snprintf(what, sizeof what, "could not be started: %s", strerror(child->start_error));
    else
        snprintf(what, sizeof what, "did not finish in %s", FORMAT_DURATION(child->timeout_usec));
    drain(child);
    report(child, what, child->start_error ? EXIT_CANNOT_RUN : -1, !child->start_error);
    child_cancel(child);
}

static bool same_variable(const char *a, const char *b)
{
    size_t length = strcspn(a, "=");
    return length == strcspn(b, "=") && strncmp(a, b, length) == 0;
}

/* The strings stay their owners'. systemd's variables are meant for this process alone. */
static char **environment_with(const char *const *changes)
{
    size_t own = 0, changed = 0, count = 0;
    while (environ[own])
        own++;
    while (changes && changes[changed])
        changed++;
    char **merged = xcalloc(own + changed + 1, sizeof *merged);
    for (size_t i = 0; i < own; i++) {
        bool drop =
            same_variable(environ[i], "NOTIFY_SOCKET") || after_prefix(environ[i], "WATCHDOG_");
        for (size_t j = 0; j < changed && !drop; j++)
            drop = same_variable(environ[i], changes[j]);
        if (!drop)
            merged[count++] = environ[i];
    }
    for (size_t j = 0; j < changed; j++) {
        bool drop = !strchr(changes[j], '=');
        for (size_t later = j + 1; later < changed && !drop; later++)
            drop = same_variable(changes[j], changes[later]);
        if (!drop)
            merged[count++] = (char *)changes[j];
    }
    return merged;
}

static int spawn(const struct child_spec *spec, char **env, int out, int tail, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, tail, STDERR_FILENO);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    /* posix_spawn waits for the exec, so let that be of a program on the root filesystem. A fork
     * would do, but costs a large process far more. */
    CLEANUP(strv_done) struct strv argv = {0};
    strv_add(&argv, "/usr/bin/env");
    for (size_t i = 0; spec->may_block && spec->argv[i]; i++)
        strv_add(&argv, spec->argv[i]);
    char **words = spec->may_block ? argv.items : (char **)spec->argv;
    int r = posix_spawnp(ret, words[0], &actions, &attributes, words, env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

static int spawn_by_fork(const struct child_spec *spec, char **env, int out, int tail, pid_t *ret)
{
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        return errno;
    setpgid(pid, pid); /* on both sides, so that it holds whichever runs first */
    if (pid > 0) {
        *ret = pid;
        return 0;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(tail, STDERR_FILENO);
    /* A child that hangs must not keep its parent's sockets and locks open. */
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
        close(fd);
    if (spec->function) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* nobody else would end it at its deadline */
        int code = spec->function(spec->function_arg);
        fflush(NULL);
        _exit(code);
    }
    execvpe(spec->argv[0], (char **)spec->argv, env);
    dprintf(STDERR_FILENO, "could not be started: %m\n");
    _exit(EXIT_CANNOT_RUN);
}

/* Returns the end for the child to write to, or -1. */
static int stream_open(struct stream *stream, sd_event *loop)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    stream->fd = ends[0];
    fcntl(stream->fd, F_SETFL, O_NONBLOCK);
    sd_event_add_io(loop, &stream->source, stream->fd, EPOLLIN, on_readable, stream);
    return ends[1];
}

/* Returns 0 or a positive errno, as posix_spawn does. */
static int launch(struct child *child, sd_event *loop, const struct child_spec *spec)
{
    CLEANUP(closep) int out_end = -1;
    CLEANUP(closep) int tail_end = -1;
    int out = STDOUT_FILENO, tail = STDERR_FILENO;
    if (!spec->inherit_output) {
        out = tail = tail_end = stream_open(&child->tail, loop);
        if (spec->output_limit && tail >= 0)
            out = out_end = stream_open(&child->out, loop);
        if (out < 0)
            return errno;
    }
    CLEANUP(freep) char **env = environment_with(spec->env);
    /* env(1) would take a path with '=' for a variable. */
    bool forks = spec->function || (spec->may_block && strchr(spec->argv[0], '='));
    int r = (forks ? spawn_by_fork : spawn)(spec, env, out, tail, &child->pid);
    if (r) {
        child->pid = 0;
        return r;
    }
    return -MIN(
        sd_event_add_child(loop, &child->exit_source, child->pid, WEXITED, on_exited, child), 0);
}

struct child *child_start(sd_event *loop, const struct child_spec *spec, child_done_fn *done,
                          void *arg)
{
    struct child *child = NEW(struct child);
    *child = (struct child){
        .name = xstrdup(spec->argv[0]),
        .output_limit = spec->output_limit,
        .timeout_usec = spec->timeout_usec,
        .out = {.child = child, .fd = -1},
        .tail = {.child = child, .fd = -1},
        .done = done,
        .arg = arg,
    };
    timer_init(&child->deadline, loop, on_deadline, child);
    child->start_error = launch(child, loop, spec);
    if (child->start_error)
        timer_start(&child->deadline, 0);
    else if (spec->timeout_usec)
        timer_start(&child->deadline, spec->timeout_usec);
    return child;
}

struct waiter {
    bool finished;
    int code;
    char **output;
    struct error *err;
};

static void on_finished(const struct child_result *result, void *arg)
{
    struct waiter *waiter = arg;
    waiter->finished = true;
    if (result->failure)
        waiter->code =
            error_set(waiter->err, result->timed_out ? -ETIMEDOUT : -EIO, "%s", result->failure);
    else if (waiter->output)
        *waiter->output = xstrdup(result->output);
}

int child_run(const struct child_spec *spec, char **ret_output, struct error *err)
{
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    int r = loop_new(&loop, err);
    if (r < 0)
        return r;
    struct waiter waiter = {.output = ret_output, .err = err};
    struct child *child = child_start(loop, spec, on_finished, &waiter);
    while (!waiter.finished && r >= 0)
        r = sd_event_run(loop, UINT64_MAX);
    if (waiter.finished)
        return waiter.code;
    child_cancel(child);
    return error_set(err, r, "cannot wait for %s: %s", spec->argv[0], strerror(-r));
}
