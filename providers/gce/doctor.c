#include "providers/gce/doctor.h"

#include "providers/gce/check.h"
#include "providers/gce/config.h"

#define COST_OF_NO_API "No VM is started or deleted."

static void report_failure(struct doctor *doctor, const struct gce_check *check)
{
    if (check->kind == GCE_CHECK_TOKEN)
        DOCTOR_FINDING(doctor, "gce_token", DOCTOR_FAIL,
                       .found = doctor_text(doctor, "No access token from %s: %s", check->subject,
                                            check->failure),
                       .cost = COST_OF_NO_API,
                       .fix = "gcloud compute instances set-service-account THIS_VM "
                              "--service-account=ACCOUNT --scopes=cloud-platform");
    else if (check->kind == GCE_CHECK_LIST)
        DOCTOR_FINDING(doctor, "gce_access", DOCTOR_FAIL,
                       .found = doctor_text(doctor, "The VMs of %s cannot be listed: %s",
                                            check->subject, check->failure),
                       .cost = COST_OF_NO_API,
                       .fix = doctor_text(
                           doctor,
                           "gcloud projects add-iam-policy-binding %s "
                           "--member=serviceAccount:ACCOUNT --role=roles/compute.instanceAdmin.v1",
                           check->subject));
    else
        DOCTOR_FINDING(
            doctor, "gce_template", DOCTOR_FAIL,
            .found = doctor_text(doctor, "The template of [nodeset %s] cannot be read: %s",
                                 check->subject, check->failure),
            .cost = "Every job on those nodes is requeued.", .file = doctor->config_path,
            .fix =
                doctor_text(doctor, "[nodeset %s]\ntemplate = EXISTING_TEMPLATE", check->subject));
}

static void on_check(const struct gce_check *check, void *arg)
{
    static const char *const sound[] = {[GCE_CHECK_TOKEN] = "there is an access token from",
                                        [GCE_CHECK_LIST] = "the hub may list the VMs of",
                                        [GCE_CHECK_TEMPLATE] = "there is a template for"};
    if (check->failure)
        report_failure(arg, check);
    else
        doctor_pass(arg, "%s %s", sound[check->kind], check->subject);
}

static void examine(struct doctor *doctor)
{
    struct error err;
    if (gce_check(doctor->config, on_check, doctor, &err) < 0)
        doctor_bad_config(doctor, &err);
}

static void check_config(struct doctor *doctor)
{
    struct error err;
    CLEANUP(gce_config_done) struct gce_config gce;
    if (gce_config_read(doctor->config, &gce, &err) < 0)
        doctor_bad_config(doctor, &err);
}

const struct doctor_provider gce_doctor = {
    .name = "gce", .check_config = check_config, .controller = examine};
