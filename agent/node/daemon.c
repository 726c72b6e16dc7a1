/* The packaged drop-in gives the daemon's unit the condition that RUN_DIR/hold-UNIT does not exist,
 * and has it read RUN_DIR/slurmd.env. So the boot's own start of it is skipped and nothing waits,
 * and a node whose agent does not run starts it as before. */
#include "node/daemon.h"

#include <fcntl.h>

#include "base/file.h"
#include "io/child.h"
#include "io/log.h"
#include "node/process.h"
#include "node/unit.h"

#define ENVIRONMENT_FILE "slurmd.env"
#define OPTIONS_LIMIT 4096
#define SHORTEST_WATCH_USEC (10 * USEC_PER_SEC)
#define FIRST_RETRY_USEC (100 * USEC_PER_MSEC)
#define LONGEST_RETRY_USEC (5 * USEC_PER_SEC)
#define DIAGNOSIS_USEC (30 * USEC_PER_SEC)
#define PROBE_USEC (30 * USEC_PER_MINUTE)

struct daemon {
    sd_event *loop;
    const struct node_settings *settings;
    struct strv command;
    struct unit *unit;
    struct process *process;
    char *hold_path;
    struct child *probe;
    struct timer probe_timer; /* runs while only the probe keeps it from starting */

    bool hands_off;
    int64_t launched_usec, give_up_usec;
    unsigned failures, own_failures; /* all, and those not for want of the controller */
    char *failure;
    struct child *diagnosis;
    struct timer retry_timer;

    void (*changed)(const char *failure, void *arg);
    void *arg;
};

static int write_run_file(const struct daemon *daemon, const char *path, const char *text,
                          struct error *err)
{
    int r = file_make_directory(daemon->settings->agent.run_dir, 0755, err);
    if (r < 0)
        return r;
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    r = fd < 0 ? -errno : file_write_fd(fd, text, strlen(text));
    return r < 0 ? error_set(err, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}

static void launch(void *arg)
{
    struct daemon *daemon = arg;
    daemon->launched_usec = clock_monotonic_usec();
    timer_stop(&daemon->probe_timer);
    child_cancel(TAKE(daemon->probe));
    daemon_unhold(daemon);
    if (daemon->unit)
        unit_start(daemon->unit, daemon->settings->agent.start_timeout_usec);
    else if (daemon->process)
        process_start(daemon->process, &daemon->command);
    else
        daemon->changed(NULL, daemon->arg);
}

static int diagnose(void *arg)
{
    const struct daemon *daemon = arg;
    const struct task_watcher *scheduler = daemon->settings->scheduler;
    return scheduler->lacks_controller &&
                   scheduler->lacks_controller(&daemon->command,
                                               clock_monotonic_usec() - daemon->launched_usec)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

/* One failure is always forgiven, since the controller may have come back just after it. */
static void on_diagnosed(const struct child_result *result, void *arg)
{
    struct daemon *daemon = arg;
    daemon->diagnosis = NULL;
    daemon->own_failures += result->failure != NULL;
    if (daemon->own_failures > 1 || clock_monotonic_usec() >= daemon->give_up_usec) {
        daemon->changed(daemon->failure, daemon->arg);
        return;
    }
    log_warning("%s; %strying again", daemon->failure,
                result->failure ? "" : "its controller does not answer; ");
    timer_start(&daemon->retry_timer,
                backoff_usec(daemon->failures++, FIRST_RETRY_USEC, LONGEST_RETRY_USEC));
}

static void on_changed(const char *failure, void *arg)
{
    struct daemon *daemon = arg;
    if (!failure) {
        daemon->changed(NULL, daemon->arg);
        return;
    }
    if (daemon->hands_off) {
        log_error("%s", failure);
        return;
    }
    const struct child_spec spec = {
        .argv = (const char *const[]){"looking for the controller", NULL},
        .timeout_usec = DIAGNOSIS_USEC,
        .function = diagnose,
        .function_arg = daemon,
    };
    replace_string(&daemon->failure, failure);
    daemon->diagnosis = child_start(daemon->loop, &spec, on_diagnosed, daemon);
}

static void cancel_retry(struct daemon *daemon)
{
    child_cancel(TAKE(daemon->diagnosis));
    timer_stop(&daemon->retry_timer);
}

void daemon_hands_off(struct daemon *daemon)
{
    daemon->hands_off = true;
    cancel_retry(daemon);
    if (daemon->unit)
        unit_stop_watching(daemon->unit);
}

static int probe(void *arg)
{
    const struct daemon *daemon = arg;
    struct error why_not;
    int64_t began_usec = clock_monotonic_usec(), waited_usec = 0;
    while (!daemon->settings->scheduler->can_start(&daemon->command, daemon->process, &why_not)) {
        if (!waited_usec)
            log_info("%s yet", why_not.text);
        usleep(MIN(5 * USEC_PER_MSEC + waited_usec / 16, 100 * USEC_PER_MSEC));
        waited_usec = clock_monotonic_usec() - began_usec;
        if (waited_usec > PROBE_USEC)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static void on_probed(UNUSED const struct child_result *result, void *arg)
{
    struct daemon *daemon = arg;
    daemon->probe = NULL;
    if (timer_running(&daemon->probe_timer))
        launch(daemon);
}

static void on_probe_overdue(void *arg)
{
    log_warning("starting the daemon although it may not reach its controller yet");
    launch(arg);
}

void daemon_hold(struct daemon *daemon)
{
    daemon->hands_off = false;
    struct error err;
    if (daemon->hold_path && write_run_file(daemon, daemon->hold_path, "", &err) < 0)
        log_warning("%s; the daemon may start before the checks pass", err.text);
    const struct child_spec spec = {
        .argv = (const char *const[]){"the probe", NULL},
        .timeout_usec = PROBE_USEC,
        .inherit_output = true,
        .function = probe,
        .function_arg = daemon,
    };
    if (!daemon->probe && (daemon->unit || daemon->process) &&
        daemon->settings->scheduler->can_start && daemon->settings->agent.start_wait_usec)
        daemon->probe = child_start(daemon->loop, &spec, on_probed, daemon);
}

void daemon_unhold(struct daemon *daemon)
{
    if (daemon->hold_path)
        unlink(daemon->hold_path);
}

char *environment_file_value(const char *text, const char *variable)
{
    CLEANUP(freep) char *copy = xstrdup(text);
    char *found = NULL;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (!streq(text_trim(strsep(&line, "=")), variable) || !line)
            continue;
        char *value = text_trim(line);
        size_t length = strlen(value);
        bool quoted = length > 1 && strchr("\"'", *value) && value[length - 1] == *value;
        free(found);
        found = quoted ? xstrndup(value + 1, length - 2) : xstrdup(value);
    }
    return found;
}

static void add_site_options(const struct task_watcher *scheduler, struct strv *words)
{
    for (const char *const *path = scheduler->options_files; path && *path; path++) {
        CLEANUP(freep) char *text = NULL;
        if (file_read(*path, 1 << 20, &text, NULL, NULL) < 0)
            continue;
        CLEANUP(freep) char *value = environment_file_value(text, scheduler->options_variable);
        CLEANUP(strv_done) struct strv found = {0};
        if (value && text_to_words(value, &found, NULL) >= 0)
            strv_extend(words, &found);
    }
}

static void reset_command(struct daemon *daemon)
{
    strv_done(&daemon->command);
    strv_extend(&daemon->command, &daemon->settings->agent.start.command);
    if (daemon->unit)
        add_site_options(daemon->settings->scheduler, &daemon->command);
}

/* systemd unquotes the file, and then splits the value into words with quotes of its own. */
static int write_environment(const struct daemon *daemon, const char *path, struct error *err)
{
    CLEANUP(strv_done) struct strv quoted = {0};
    STRV_FOREACH(word, &daemon->command) {
        if (strpbrk(word, "'\"\\$`\r\n"))
            return error_set(err, -EINVAL,
                             "the option %.100s has a quote, '$', '`' or '\\'; leave it out", word);
        strv_take(&quoted,
                  !*word || strpbrk(word, " \t") ? xasprintf("'%s'", word) : xstrdup(word));
    }
    CLEANUP(freep) char *value = strv_join(&quoted, " ");
    CLEANUP(freep)
    char *text = xasprintf("%s=\"%s\"\n", daemon->settings->scheduler->options_variable, value);
    return write_run_file(daemon, path, text, err);
}

int daemon_configure(struct daemon *daemon, const char *options, const char *node_name,
                     struct error *err)
{
    const struct task_watcher *scheduler = daemon->settings->scheduler;
    reset_command(daemon);
    if (!scheduler->options_variable)
        return 0;
    size_t own_count = daemon->command.count;
    CLEANUP(strv_done) struct strv words = {0};
    if (options && strlen(options) > OPTIONS_LIMIT)
        return error_set(err, -E2BIG, "it is over the limit of %d bytes", OPTIONS_LIMIT);
    if (options && text_to_words(options, &words, err) < 0)
        return -EINVAL;
    strv_extend(&daemon->command, &words);
    if (node_name && !strv_contains(&daemon->command, scheduler->name_option)) {
        strv_add(&daemon->command, scheduler->name_option);
        strv_add(&daemon->command, node_name);
    }
    if (!daemon->unit)
        return 0;
    CLEANUP(freep) char *path = xasprintf("%s/" ENVIRONMENT_FILE, daemon->settings->agent.run_dir);
    if (daemon->command.count > own_count)
        return write_environment(daemon, path, err);
    unlink(path);
    return 0;
}

const struct strv *daemon_command(const struct daemon *daemon)
{
    return &daemon->command;
}

void daemon_start(struct daemon *daemon)
{
    daemon->failures = daemon->own_failures = 0;
    daemon->give_up_usec = clock_monotonic_usec() + daemon->settings->agent.start_timeout_usec;
    if (daemon->probe)
        timer_start(&daemon->probe_timer, daemon->settings->agent.start_wait_usec);
    else
        launch(daemon);
}

void daemon_stop(struct daemon *daemon)
{
    cancel_retry(daemon);
    timer_stop(&daemon->probe_timer);
    if (daemon->unit)
        unit_stop(daemon->unit);
    else if (daemon->process)
        process_stop(daemon->process);
}

struct daemon *daemon_new(sd_event *loop, const struct node_settings *settings, struct spool *spool,
                          void (*changed)(const char *failure, void *arg), void *arg)
{
    const struct start_setting *start = &settings->agent.start;
    struct daemon *daemon = NEW(struct daemon);
    *daemon = (struct daemon){.loop = loop, .settings = settings, .changed = changed, .arg = arg};
    timer_init(&daemon->probe_timer, loop, on_probe_overdue, daemon);
    timer_init(&daemon->retry_timer, loop, launch, daemon);
    if (start->kind == START_UNIT) {
        daemon->unit = unit_new(loop, start->unit,
                                MAX(settings->agent.start_timeout_usec, SHORTEST_WATCH_USEC),
                                on_changed, daemon);
        daemon->hold_path = xasprintf("%s/hold-%s", settings->agent.run_dir, start->unit);
    } else if (start->kind == START_EXEC) {
        daemon->process = process_new(loop, spool, on_changed, daemon);
    }
    reset_command(daemon);
    return daemon;
}

void daemon_free(struct daemon *daemon)
{
    if (!daemon)
        return;
    child_cancel(daemon->probe);
    child_cancel(daemon->diagnosis);
    timer_done(&daemon->retry_timer);
    free(daemon->failure);
    unit_free(daemon->unit);
    process_free(daemon->process);
    timer_done(&daemon->probe_timer);
    strv_done(&daemon->command);
    free(daemon->hold_path);
    free(daemon);
}
