/* The settings that keep a new HTCondor node from its first job. */
#include "api/doctor.h"
#include "providers/htcondor/htcondor.h"

#define TUNING_FILE "/etc/condor/config.d/90-muster.conf (then run condor_reconfig)"
/* Slot ads lag by a second, so with no pause at all a slot can be matched twice. */
#define LONGEST_PAUSE 2

static bool open_commands(struct doctor *doctor, struct runner *ret)
{
    struct htcondor_settings settings;
    struct error err;
    if (htcondor_open(NULL, doctor->config, &settings, ret, &err) >= 0)
        return true;
    doctor_bad_config(doctor, &err);
    return false;
}

/* NULL if the setting is not defined, or could not be read. */
static const char *setting(struct doctor *doctor, const struct runner *commands, const char *daemon,
                           const char *name, struct error *err)
{
    CLEANUP(freep) char *output = NULL;
    const char *const *words =
        daemon ? ARGV("condor_config_val", daemon, name) : ARGV("condor_config_val", name);
    if (runner_ask(commands, words, &output, err) < 0)
        return NULL;
    return doctor_text(doctor, "%s", text_trim(output));
}

static void report_unreachable(struct doctor *doctor, const char *what, const struct error *err)
{
    DOCTOR_FINDING(doctor, "htcondor_unreachable", DOCTOR_FAIL,
                   .found = doctor_text(doctor, "%s: %s", what, err->text),
                   .cost = "New nodes wait for the negotiator's own timer.",
                   .fix = "condor_status -any   # or set bin_dir and conf in [htcondor]");
}

static void check_pauses(struct doctor *doctor, const struct runner *commands)
{
    static const struct {
        const char *id, *daemon, *name, *fallback, *effect;
    } pauses[] = {
        {"htcondor_cycle_delay", "-negotiator", "NEGOTIATOR_CYCLE_DELAY", "20",
         "after a cycle has ended, so the first node of a burst makes the others wait"},
        {"htcondor_negotiator_interval", "-negotiator", "NEGOTIATOR_MIN_INTERVAL", "5",
         "after a cycle has begun"},
        {"htcondor_schedd_interval", "-schedd", "SCHEDD_MIN_INTERVAL", "5",
         "after the schedd last went through its queue"},
    };
    for (size_t i = 0; i < ARRAY_LEN(pauses); i++) {
        struct error err;
        const char *name = pauses[i].name;
        const char *value = setting(doctor, commands, pauses[i].daemon, name, &err);
        uint64_t seconds;
        if (!value) {
            report_unreachable(doctor, doctor_text(doctor, "Cannot read %s", name), &err);
            return;
        }
        if (after_prefix(value, "Not defined")) /* the daemon's code has the default */
            value = pauses[i].fallback;
        if (!text_to_u64(value, &seconds))
            continue; /* an expression */
        if (seconds <= LONGEST_PAUSE)
            doctor_pass(doctor, "%s is %s", name, value);
        else
            DOCTOR_FINDING(doctor, pauses[i].id, DOCTOR_WARN,
                           .found = doctor_text(doctor, "%s is %s.", name, value),
                           .cost = doctor_text(doctor, "A push is held until %s s %s.", value,
                                               pauses[i].effect),
                           .file = TUNING_FILE, .fix = doctor_text(doctor, "%s = 1", name));
    }
}

/* The hub's own experience counts, since the doctor is seldom run as the hub's user. */
static void check_push(struct doctor *doctor, const struct runner *commands)
{
    struct error err;
    const char *failure = json_get_string(json_object_get(doctor->hub_status, "cycles"), "failure");
    if (!failure && geteuid() != 0 &&
        runner_ask(commands, ARGV("condor_ping", "-type", "schedd", "WRITE"), NULL, &err) < 0)
        failure = err.text;
    if (failure)
        DOCTOR_FINDING(
            doctor, "htcondor_push_refused", DOCTOR_FAIL,
            .found = doctor_text(doctor, "The schedd takes no push: %s", failure),
            .cost = "New nodes wait for the negotiator's own timer.", .file = TUNING_FILE,
            .fix = "ALLOW_WRITE = $(ALLOW_WRITE), muster@$(UID_DOMAIN)/$(FULL_HOSTNAME)");
}

static void examine_controller(struct doctor *doctor)
{
    CLEANUP(runner_done) struct runner commands = {0};
    if (!open_commands(doctor, &commands))
        return;
    check_pauses(doctor, &commands);
    check_push(doctor, &commands);
}

/* The startd runs each plugin once before it advertises, and an interpreter is slow to start. */
static void check_plugins(struct doctor *doctor, const struct runner *commands)
{
    const char *value = setting(doctor, commands, NULL, "FILETRANSFER_PLUGINS", NULL);
    CLEANUP(freep) char *list = xstrdup(value);
    CLEANUP(strv_done) struct strv slow = {0};
    CLEANUP(strv_done) struct strv quick = {0};
    for (char *rest = list, *path; (path = strsep(&rest, ", \t"));)
        if (*path)
            strv_add(streq(strrchr(path, '.'), ".py") ? &slow : &quick, path);
    if (!slow.count) {
        doctor_pass(doctor, "FILETRANSFER_PLUGINS has no slow plugin");
        return;
    }
    CLEANUP(freep) char *slow_text = strv_join(&slow, ", ");
    CLEANUP(freep) char *quick_text = strv_join(&quick, ", ");
    DOCTOR_FINDING(doctor, "htcondor_slow_plugins", DOCTOR_WARN,
                   .found = doctor_text(doctor,
                                        "The startd probes these Python transfer plugins "
                                        "before it offers a slot: %s",
                                        slow_text),
                   .cost = "Up to a second at every boot. Keep those whose URLs your jobs use.",
                   .file = TUNING_FILE,
                   .fix = doctor_text(doctor, "FILETRANSFER_PLUGINS = %s", quick_text));
}

static void examine_node(struct doctor *doctor)
{
    CLEANUP(runner_done) struct runner commands = {0};
    if (!open_commands(doctor, &commands))
        return;
    struct error err;
    const char *log_dir = setting(doctor, &commands, NULL, "LOG", &err);
    if (!log_dir) {
        report_unreachable(doctor, "Cannot read HTCondor's configuration", &err);
        return;
    }
    CLEANUP(freep) char *theirs = realpath(log_dir, NULL);
    CLEANUP(freep) char *ours = realpath(HTCONDOR_LOG_DEFAULT, NULL);
    if (!config_has(doctor->config, "agent", NULL, "task_dir") &&
        !streq(theirs ?: log_dir, ours ?: HTCONDOR_LOG_DEFAULT))
        DOCTOR_FINDING(doctor, "htcondor_log_dir", DOCTOR_WARN,
                       .found =
                           doctor_text(doctor, "HTCondor logs to %s, and the agent watches %s.",
                                       log_dir, HTCONDOR_LOG_DEFAULT),
                       .cost = "The agent sees no job start, so reports stay empty.",
                       .file = doctor->config->path,
                       .fix = doctor_text(doctor, "[agent]\ntask_dir = %s", log_dir));
    check_plugins(doctor, &commands);

    const char *offset = setting(doctor, &commands, NULL, "UPDATE_OFFSET", NULL);
    if (offset && !streq(offset, "0"))
        DOCTOR_FINDING(doctor, "htcondor_update_offset", DOCTOR_WARN,
                       .found = doctor_text(doctor, "UPDATE_OFFSET is %s.", offset),
                       .cost = "The node's first slot ad is sent that many seconds late.",
                       .file = TUNING_FILE, .fix = "UPDATE_OFFSET = 0");
}

static int is_controller(struct doctor *doctor)
{
    struct htcondor_settings settings;
    CLEANUP(runner_done) struct runner commands = {0};
    if (htcondor_open(NULL, doctor->config, &settings, &commands, NULL) < 0)
        return -EINVAL;
    const char *daemons = setting(doctor, &commands, NULL, "DAEMON_LIST", NULL);
    return daemons ? strcasestr(daemons, "SCHEDD") != NULL : -EIO;
}

const struct doctor_provider htcondor_doctor = {
    .controller = examine_controller,
    .node = examine_node,
    .is_controller = is_controller,
};
