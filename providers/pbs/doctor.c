/* What keeps the hub from asking PBS for a cycle, or from timing its jobs. */
#include "api/doctor.h"
#include "providers/pbs/output.h"
#include "providers/pbs/pbs.h"

#define TIMER_COST "New nodes wait for PBS's own timer, which is 10 minutes by default."

static int ask_server(const struct pbs *pbs, json_t **ret, struct error *err)
{
    CLEANUP(freep) char *output = NULL;
    JSON_AUTO json_t *servers = NULL;
    int r = runner_ask(&pbs->runner, ARGV("qstat", "-B", "-f", "-F", "json"), &output, err);
    if (r < 0 || (r = pbs_parse_listing(output, strlen(output), "Server", &servers, err)) < 0)
        return r;
    *ret = json_incref(json_object_iter_value(json_object_iter(servers)));
    return 0;
}

static bool is_on(const json_t *server, const char *attribute)
{
    return strcaseeq(json_get_string(server, attribute), "True");
}

/* Rights are given as user@host, where the host may be a pattern. */
static bool has_rights(const json_t *server, const char *user)
{
    const char *operators = json_get_string(server, "operators");
    const char *managers = json_get_string(server, "managers");
    CLEANUP(freep) char *all = xasprintf(",%s,%s", operators ?: "", managers ?: "");
    CLEANUP(freep) char *entry = xasprintf(",%s@", user);
    return streq(user, "root") || strstr(all, entry);
}

static void check_push(struct doctor *doctor, const json_t *server)
{
    const char *user = doctor->service_user ?: "muster";
    const char *host = json_get_string(server, "server_host") ?: "HOST";
    const char *failure = json_get_string(json_object_get(doctor->hub_status, "cycles"), "failure");
    bool refused = failure && strstr(failure, "15007");
    if (refused || !has_rights(server, user))
        DOCTOR_FINDING(
            doctor, "pbs_not_operator", refused ? DOCTOR_FAIL : DOCTOR_WARN,
            .found = refused ? doctor_text(doctor, "PBS refused the hub: %s", failure)
                             : doctor_text(doctor,
                                           "If the hub runs as %s, it is neither "
                                           "an operator nor a manager of PBS.",
                                           user),
            .cost = TIMER_COST,
            .fix = doctor_text(doctor, "qmgr -c 'set server operators += %s@%s'", user, host));
    else
        doctor_pass(doctor, "%s may ask PBS for a cycle", user);

    if (!pbs_is_server_here(server))
        DOCTOR_FINDING(
            doctor, "pbs_other_server", DOCTOR_WARN,
            .found = doctor_text(doctor,
                                 "PBS's server runs on %s, so the hub on this "
                                 "host stands by.",
                                 host),
            .cost = "Unless that host has a hub too, nothing asks for a cycle.",
            .fix = doctor_text(doctor, "systemctl enable --now muster-hub   # on %s", host));
    if (!is_on(server, "scheduling"))
        DOCTOR_FINDING(doctor, "pbs_scheduling_off", DOCTOR_WARN,
                       .found = "Scheduling is turned off, and Muster never turns it on.",
                       .cost = "No job starts by itself.",
                       .fix = "qmgr -c 'set server scheduling = true'");
}

static void examine_controller(struct doctor *doctor)
{
    struct error err;
    CLEANUP(pbs_closep) struct pbs *pbs = NULL;
    JSON_AUTO json_t *server = NULL;
    if (pbs_open(NULL, doctor->config, &pbs, &err) < 0) {
        doctor_bad_config(doctor, &err);
        return;
    }
    if (ask_server(pbs, &server, &err) < 0) {
        DOCTOR_FINDING(doctor, "pbs_unreachable", DOCTOR_FAIL, .found = err.text,
                       .cost = TIMER_COST, .fix = "systemctl start pbs");
        return;
    }
    check_push(doctor, server);
    if (is_on(server, "job_history_enable"))
        doctor_pass(doctor, "PBS keeps a history of jobs");
    else
        DOCTOR_FINDING(doctor, "pbs_no_history", DOCTOR_WARN,
                       .found = "PBS forgets a job as soon as it ends.",
                       .cost = "A job that ends within moments is missing from reports.",
                       .fix = "qmgr -c 'set server job_history_enable = true'");
}

static int is_controller(struct doctor *doctor)
{
    CLEANUP(pbs_closep) struct pbs *pbs = NULL;
    int r = pbs_open(NULL, doctor->config, &pbs, NULL);
    return r < 0 ? r : pbs->starts_server;
}

const struct doctor_provider pbs_doctor = {
    .controller = examine_controller,
    .is_controller = is_controller,
};
