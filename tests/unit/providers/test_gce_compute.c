#include "support.h"

#include "providers/gce/jwt.h"
#include "providers/gce/resources.h"

#define SET "[gce]\nproject = p1\n[nodeset Big.One]\nnodes = n[1-2]\n"
#define GOOD SET "template = t1\nzones = us-east1-b\n"

/* With ' for ", to keep the texts readable. */
static json_t *parse(const char *text)
{
    CLEANUP(freep) char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static void test_defaults_name_the_real_endpoints(UNUSED void **state)
{
    unsetenv("GCE_METADATA_HOST");
    CLEANUP(config_freep) struct config *config = test_config(GOOD);
    CLEANUP(gce_config_done) struct gce_config gce;
    assert_int_equal(gce_config_read(config, &gce, NULL), 0);
    assert_string_equal(gce.settings.api_url, "https://compute.googleapis.com/compute/v1");
    assert_string_equal(gce.settings.certs_url, "https://www.googleapis.com/oauth2/v3/certs");
    assert_string_equal(gce.metadata_url, "http://169.254.169.254");
    const struct gce_nodeset *set = map_get(&gce.nodes, "n2");
    assert_string_equal(set->template_path, "projects/p1/global/instanceTemplates/t1");
    assert_int_equal(set->base.on_suspend, VM_DELETE);
}

static void test_a_template_may_be_a_path_or_a_link(UNUSED void **state)
{
    static const char *const texts[] = {
        "regions/us-east1/instanceTemplates/t1",
        "projects/p1/regions/us-east1/instanceTemplates/t1",
        "https://www.googleapis.com/compute/v1/projects/p1/regions/us-east1/instanceTemplates/t1"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        CLEANUP(freep) char *text = xasprintf(SET "zones = us-east1-b\ntemplate = %s", texts[i]);
        CLEANUP(config_freep) struct config *config = test_config(text);
        CLEANUP(gce_config_done) struct gce_config gce;
        assert_int_equal(gce_config_read(config, &gce, NULL), 0);
        assert_string_equal(((struct gce_nodeset *)gce.sets.first->value)->template_path, texts[1]);
    }
}

static void test_bad_configuration_names_the_line_and_the_fix(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"[power]\nprovider = gce\n", "test.conf:2: provider = gce has no nodes"},
        {"[nodeset a]\nnodes = n1\n", "add project = ID"},
        {SET "template = t1\n", "test.conf:3: [nodeset Big.One]: found 0 zones"},
        {SET "template = t1\nzones = us-east1\n", "test.conf:6: [nodeset Big.One]: 'us-east1' is"},
        {SET "zones = us-east1-b\n", "add template = NAME"},
        {SET "zones = us-east1-b\ntemplate = t1?x\n", "'t1?x' is not a template"},
        {GOOD "nodes = gpu_1\n", "a VM cannot be named gpu_1"},
        {GOOD "[nodeset b]\nnodes = n2\n", "test.conf:8: [nodeset b]: n2 is also in"},
        {GOOD "labels = Team=x\n", "'Team=x' is not a label"},
        {GOOD "labels = muster-cluster=x\n", "sets the label muster-cluster itself"},
        {GOOD "metadata = plain\n", "'plain' is not KEY=VALUE"},
        {GOOD "metadata_file = a=/no/such\n", "cannot open /no/such"},
        {GOOD "on_suspend = pause\n", "delete, stop, suspend"},
        {GOOD "[gce]\napi_url = compute\n", "is not a URL"},
        {GOOD "[gce]\nrequests_per_second = 0\n", "give at least 1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(config_freep) struct config *config = test_config(cases[i][0]);
        CLEANUP(gce_config_done) struct gce_config gce;
        struct error err;
        assert_int_equal(gce_config_read(config, &gce, &err), -EINVAL);
        assert_contains(err.text, cases[i][1]);
    }
}

static void test_the_body_keeps_what_the_template_has(UNUSED void **state)
{
    CLEANUP(config_freep)
    struct config *config = test_config(GOOD "labels = a=own\nmetadata = k = own=1\n");
    CLEANUP(gce_config_done) struct gce_config gce;
    assert_int_equal(gce_config_read(config, &gce, NULL), 0);
    struct gce_nodeset *set = gce.sets.first->value;
    set->template =
        parse("{'labels': {'a': 'old', 'b': 'kept', 'muster-cluster': 'x'}, 'metadata':"
              "{'items': [{'key': 'k', 'value': 'old'}, {'key': 'l', 'value': 'kept'}]}}");
    struct vm_order order = {.set = &set->base, .at_least = 1};
    strv_add(&order.names, "n1");
    strv_add(&order.names, "n2");
    JSON_AUTO json_t *body = gce_create_body(&order, "My.Cluster");
    strv_done(&order.names);
    JSON_AUTO json_t *expected = parse(
        "{'count': 2, 'minCount': 1, 'perInstanceProperties': {'n1': {}, 'n2': {}},"
        "'sourceInstanceTemplate': 'projects/p1/global/instanceTemplates/t1', "
        "'instanceProperties': {"
        "'labels': {'a': 'own', 'b': 'kept', 'muster-cluster': 'my-cluster', 'muster-nodeset': "
        "'big-one'},"
        "'metadata': {'items': [{'key': 'l', 'value': 'kept'}, {'key': 'k', 'value': 'own=1'}]}}}");
    assert_true(json_equal(body, expected));
}

static void test_replies_are_classed_by_reason_before_status(UNUSED void **state)
{
    static const struct {
        long status;
        const char *reason;
        enum power_fault kind;
    } cases[] = {
        {403, "rateLimitExceeded", POWER_THROTTLED},
        {403, "quotaExceeded", POWER_QUOTA},
        {403, "forbidden", POWER_ERROR},
        {503, "insufficientCapacity", POWER_STOCKOUT},
        {503, "backendError", POWER_UNSURE},
        {500, "new", POWER_UNSURE},
        {429, "new", POWER_THROTTLED},
        {409, "alreadyExists", POWER_CONFLICT},
        {404, "notFound", POWER_NOT_FOUND},
        {400, "invalid", POWER_ERROR},
        {404, NULL, POWER_UNSURE},
        {200, NULL, POWER_UNSURE},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        JSON_AUTO json_t *body = json_pack("{s{s[{ss ss}]}}", "error", "errors", "reason",
                                           cases[i].reason, "message", "a\033[2Jb\nc");
        struct gce_fault fault;
        gce_fault_of_reply(cases[i].status, body, &fault);
        assert_int_equal(fault.kind, cases[i].kind);
        assert_contains(fault.reason, cases[i].reason ? "a?[2Jb c" : "not the API's JSON");
    }
}

static void test_an_operation_is_classed_by_its_most_telling_error(UNUSED void **state)
{
    static const struct {
        const char *cause;
        enum power_fault kind;
    } cases[] = {
        {"VM_MIN_COUNT_NOT_REACHED", POWER_STOCKOUT},
        {"QUOTA_EXCEEDED", POWER_QUOTA},
        {"ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", POWER_STOCKOUT},
        {"IP_SPACE_EXHAUSTED", POWER_ERROR},
        {"RESOURCE_ALREADY_EXISTS", POWER_CONFLICT},
        {"RESOURCE_OPERATION_RATE_EXCEEDED", POWER_THROTTLED},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        JSON_AUTO json_t *operation = json_pack("{s{s[{ss} {ss}]}}", "error", "errors", "code",
                                                "VM_MIN_COUNT_NOT_REACHED", "code", cases[i].cause);
        struct gce_fault fault = {0};
        gce_fault_add_operation(&fault, operation);
        assert_int_equal(fault.kind, cases[i].kind);
        assert_contains(fault.reason, cases[i].cause);
    }
    JSON_AUTO json_t *rolled_back =
        parse("{'instancesBulkInsertOperationMetadata': {'perLocationStatus': {'zones/z':"
              "{'createdVmCount': 2, 'deletedVmCount': 2}}}}");
    assert_int_equal(gce_bulk_created(rolled_back), 0);
    assert_int_equal(gce_bulk_created(NULL), -1);
}

static void test_an_instance_is_read_with_any_offset(UNUSED void **state)
{
    assert_true(gce_parse_time("1970-01-01T00:00:01.5Z") == 1500000);
    assert_true(gce_parse_time("1970-01-01T00:00:01") == 0);
    JSON_AUTO json_t *instance =
        parse("{'name': 'n1', 'zone': 'https://x/zones/us-east1-b', 'id': '18446744073709551615',"
              "'status': 'TERMINATED', 'labels': {'muster-cluster': 'c1'},"
              "'creationTimestamp': '1970-01-01T00:00:00.100-08:00',"
              "'lastStartTimestamp': '1970-01-01T02:00:00.250-07:00'}");
    struct vm vm;
    assert_true(gce_parse_instance(instance, "p1", "C1", &vm));
    assert_true(vm.ours && vm.state == VM_STOPPED && vm.started_usec == 9 * USEC_PER_HOUR + 250000);
    assert_string_equal(vm.id, "18446744073709551615");
    assert_string_equal(vm.zone, "us-east1-b");
    assert_true(gce_parse_instance(instance, "p1", "c2", &vm) && !vm.ours);
    json_object_set_new(instance, "name", json_string("../x"));
    assert_false(gce_parse_instance(instance, "p1", "c1", &vm));
}

/* Tokens that are signed are checked end to end. Here, none that is damaged may pass or crash. */
static void test_damaged_tokens_are_refused(UNUSED void **state)
{
    char modulus[343] = {0};
    memset(modulus, 'x', sizeof modulus - 1);
    JSON_AUTO json_t *keys = json_pack("{s[{ss ss ss ss}]}", "keys", "kty", "RSA", "kid", "k", "n",
                                       modulus, "e", "AQAB");
    CLEANUP(freep) char *whole = xasprintf("eyJhbGciOiJSUzI1NiIsImtpZCI6ImsifQ.e30.%s", modulus);
    struct vm vm;
    struct error err;
    assert_int_equal(gce_jwt_verify(whole, keys, "a", 0, &vm, &err), -EACCES);
    assert_int_equal(gce_jwt_verify(whole, NULL, "a", 0, &vm, &err), -ENOKEY);
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        CLEANUP(freep) char *token = xstrdup(whole);
        token[test_random(&seed) % 60] = ".=A-\xff\0"[test_random(&seed) % 6];
        assert_true(gce_jwt_verify(token, keys, "a", 0, &vm, &err) < 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_name_the_real_endpoints),
        cmocka_unit_test(test_a_template_may_be_a_path_or_a_link),
        cmocka_unit_test(test_bad_configuration_names_the_line_and_the_fix),
        cmocka_unit_test(test_the_body_keeps_what_the_template_has),
        cmocka_unit_test(test_replies_are_classed_by_reason_before_status),
        cmocka_unit_test(test_an_operation_is_classed_by_its_most_telling_error),
        cmocka_unit_test(test_an_instance_is_read_with_any_offset),
        cmocka_unit_test(test_damaged_tokens_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
