#include "providers/gce/config.h"

#include <ctype.h>

#include "base/file.h"
#include "base/hostlist.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define NAME_BYTES LOWER "0123456789-"
#define METADATA_VALUE_LIMIT (256 * 1024)

struct nodeset_keys {
    struct strv nodes, zones, labels, metadata, metadata_file;
    const char *template, *project;
    int on_suspend;
};

static bool is_made_of(const char *text, const char *bytes, size_t limit)
{
    return !text[strspn(text, bytes)] && strlen(text) <= limit;
}

/* The rule for VMs, templates and zones alike. */
static bool is_resource_name(const char *text)
{
    return islower((unsigned char)*text) && is_made_of(text, NAME_BYTES, GCE_NAME_LIMIT) &&
           text[strlen(text) - 1] != '-';
}

static int parse_url(const struct config_value *value, struct error *err)
{
    if (!after_prefix(value->text, "https://") && !after_prefix(value->text, "http://"))
        return error_set(err, -EINVAL, "'%s' is not a URL; begin it with https://", value->text);
    return config_string(value, err);
}

static int parse_project(const struct config_value *value, struct error *err)
{
    if (!islower((unsigned char)*value->text) ||
        !is_made_of(value->text, NAME_BYTES ".:", VM_TEXT_SIZE - 1))
        return error_set(err, -EINVAL,
                         "'%s' is not a project id; give the id, such as my-project, and not the "
                         "name or number",
                         value->text);
    return config_string(value, err);
}

static const struct config_key gce_keys[] = {
    CONFIG_KEY(struct gce_settings, project, NULL, parse_project),
    CONFIG_KEY(struct gce_settings, api_url, "https://compute.googleapis.com/compute/v1",
               parse_url),
    CONFIG_KEY(struct gce_settings, certs_url, "https://www.googleapis.com/oauth2/v3/certs",
               parse_url),
    CONFIG_KEY(struct gce_settings, metadata_url, NULL, parse_url),
    CONFIG_KEY(struct gce_settings, requests_per_second, "15", config_unsigned),
    {0},
};

static const char *const on_suspend_names[] = {"delete", "stop", "suspend", NULL};
static const enum vm_verb on_suspend_verbs[] = {VM_DELETE, VM_STOP, VM_SUSPEND};

static const struct config_key nodeset_keys[] = {
    CONFIG_KEY(struct nodeset_keys, nodes, NULL, config_list),
    CONFIG_KEY(struct nodeset_keys, template, NULL, config_string),
    CONFIG_KEY(struct nodeset_keys, project, NULL, parse_project),
    CONFIG_KEY(struct nodeset_keys, zones, NULL, config_list),
    CONFIG_CHOICE(struct nodeset_keys, on_suspend, "delete", on_suspend_names),
    CONFIG_KEY(struct nodeset_keys, labels, NULL, config_list),
    CONFIG_KEY(struct nodeset_keys, metadata, NULL, config_lines),
    CONFIG_KEY(struct nodeset_keys, metadata_file, NULL, config_lines),
    {0},
};

const struct config_section gce_section = {"gce", gce_keys, sizeof(struct gce_settings)};
const struct config_section gce_nodeset_section = {"nodeset", nodeset_keys,
                                                   sizeof(struct nodeset_keys)};

const char *gce_label_value(const char *name, char buffer[GCE_NAME_LIMIT + 1])
{
    snprintf(buffer, GCE_NAME_LIMIT + 1, "%s", name);
    for (char *at = buffer; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '_' ? (char)tolower((unsigned char)*at) : '-';
    return buffer;
}

static int add_nodes(struct gce_config *gce, struct gce_nodeset *set, const struct strv *lists,
                     struct error *err)
{
    CLEANUP(strv_done) struct strv names = {0};
    STRV_FOREACH(list, lists)
        if (hostlist_expand(list, &names, err) < 0)
            return -EINVAL;
    if (!names.count)
        return error_set(err, -EINVAL, "no nodes are given; add a line such as nodes = n[1-8]");
    STRV_FOREACH(name, &names) {
        if (!is_resource_name(name))
            return error_set(err, -EINVAL,
                             "a VM cannot be named %s; use up to 63 lower-case letters, digits and "
                             "'-', beginning with a letter",
                             name);
        const struct gce_nodeset *other = map_put(&gce->nodes, name, set);
        if (other && other != set)
            return error_set(err, -EINVAL, "%s is also in [nodeset %s]; keep it in one", name,
                             other->base.name);
    }
    return 0;
}

static int check_zones(const struct strv *zones, struct error *err)
{
    if (!zones->count || zones->count > NODESET_ZONE_LIMIT)
        return error_set(err, -EINVAL,
                         "found %zu zones; give 1 to %d, such as zones = us-central1-a",
                         zones->count, NODESET_ZONE_LIMIT);
    STRV_FOREACH(zone, zones) {
        const char *last = strrchr(zone, '-');
        if (!is_resource_name(zone) || !last || last == strchr(zone, '-'))
            return error_set(err, -EINVAL, "'%s' is not a zone; write it like us-central1-a", zone);
    }
    return 0;
}

/* Takes a name, a path from "global/", "regions/" or "projects/" on, or a whole URL. */
static int set_template(struct gce_nodeset *set, const char *text, struct error *err)
{
    if (!text)
        return error_set(err, -EINVAL, "no instance template is given; add template = NAME");
    const char *rooted = strstr(text, "projects/"), *project = set->base.project;
    if (rooted)
        set->template_path = xstrdup(rooted);
    else if (strchr(text, '/'))
        set->template_path = xasprintf("projects/%s/%s", project, text);
    else
        set->template_path = xasprintf("projects/%s/global/instanceTemplates/%s", project, text);
    const char *tail = strstr(set->template_path, "/instanceTemplates/");
    if (!tail || !is_resource_name(strchr(tail + 1, '/') + 1) ||
        !is_made_of(set->template_path, NAME_BYTES "T/.:", 512))
        return error_set(err, -EINVAL,
                         "'%s' is not a template; write NAME or "
                         "regions/REGION/instanceTemplates/NAME",
                         text);
    return 0;
}

static int add_labels(json_t *labels, const struct strv *pairs, struct error *err)
{
    STRV_FOREACH(pair, pairs) {
        CLEANUP(freep) char *key = xstrdup(pair);
        char *value = key;
        strsep(&value, "=");
        if (!value || !islower((unsigned char)*key) ||
            !is_made_of(key, NAME_BYTES "_", GCE_NAME_LIMIT) ||
            !is_made_of(value, NAME_BYTES "_", GCE_NAME_LIMIT))
            return error_set(err, -EINVAL,
                             "'%s' is not a label; write KEY=VALUE, each of up to 63 lower-case "
                             "letters, digits, '_' and '-'",
                             pair);
        if (streq(key, GCE_CLUSTER_LABEL) || streq(key, GCE_NODESET_LABEL))
            return error_set(err, -EINVAL, "Muster sets the label %s itself; remove it", key);
        json_object_set_new(labels, key, json_string(value));
    }
    return 0;
}

static int add_metadata(json_t *metadata, const struct strv *pairs, bool from_file,
                        struct error *err)
{
    STRV_FOREACH(pair, pairs) {
        CLEANUP(freep) char *copy = xstrdup(pair);
        CLEANUP(freep) char *contents = NULL;
        char *value = copy;
        const char *key = text_trim(strsep(&value, "="));
        if (!value || !*key || !is_made_of(key, NAME_BYTES "_ABCDEFGHIJKLMNOPQRSTUVWXYZ", 127))
            return error_set(err, -EINVAL,
                             "'%s' is not KEY=%s, with a key of letters, digits, '_' and '-'", pair,
                             from_file ? "PATH" : "VALUE");
        value = text_trim(value);
        if (from_file && file_read(value, METADATA_VALUE_LIMIT, &contents, NULL, err) < 0)
            return -EINVAL;
        if (json_object_set_new(metadata, key, json_string(from_file ? contents : value)) < 0)
            return error_set(err, -EINVAL, "the value of %s is not UTF-8; convert it", key);
    }
    return 0;
}

/* Returns the key that is at fault, or NULL. */
static const char *fill_nodeset(struct gce_config *gce, struct gce_nodeset *set,
                                const struct nodeset_keys *keys, struct error *err)
{
    if (!set->base.project) {
        error_format(err, "no project is given; add project = ID here or in [gce]");
        return "project";
    }
    if (add_nodes(gce, set, &keys->nodes, err) < 0)
        return "nodes";
    if (check_zones(&keys->zones, err) < 0)
        return "zones";
    if (set_template(set, keys->template, err) < 0)
        return "template";
    if (add_labels(set->labels, &keys->labels, err) < 0)
        return "labels";
    if (add_metadata(set->metadata, &keys->metadata, false, err) < 0)
        return "metadata";
    if (add_metadata(set->metadata, &keys->metadata_file, true, err) < 0)
        return "metadata_file";
    return NULL;
}

static int read_nodeset(struct config *config, const char *name, struct gce_config *gce,
                        struct error *err)
{
    struct nodeset_keys keys;
    int r = config_read(config, &gce_nodeset_section, name, &keys, err);
    if (r < 0)
        return r;
    struct gce_nodeset *set = NEW(struct gce_nodeset);
    *set = (struct gce_nodeset){
        .base = {name, keys.project ? keys.project : gce->settings.project, keys.zones,
                 on_suspend_verbs[keys.on_suspend]},
        .labels = must(json_object()),
        .metadata = must(json_object()),
    };
    map_put(&gce->sets, name, set);
    const char *faulty = fill_nodeset(gce, set, &keys, err);
    if (faulty)
        return config_error(config, "nodeset", name, faulty, err, "[nodeset %s]: %s", name,
                            err->text);
    if (!strv_contains(&gce->projects, set->base.project))
        strv_add(&gce->projects, set->base.project);
    return 0;
}

int gce_config_read(struct config *config, struct gce_config *ret, struct error *err)
{
    *ret = (struct gce_config){0};
    int r = config_read(config, &gce_section, NULL, &ret->settings, err);
    if (r < 0)
        return r;
    if (!ret->settings.requests_per_second)
        return config_error(config, "gce", NULL, "requests_per_second", err,
                            "requests_per_second is 0; give at least 1");
    const char *host = getenv("GCE_METADATA_HOST");
    ret->metadata_url = ret->settings.metadata_url
                            ? xstrdup(ret->settings.metadata_url)
                            : xasprintf("http://%s", is_empty(host) ? "169.254.169.254" : host);

    config_names(config, "nodeset", &ret->names);
    if (!ret->names.count)
        return config_error(config, "power", NULL, "provider", err,
                            "provider = gce has no nodes; add a [nodeset NAME] section with nodes, "
                            "template and zones");
    STRV_FOREACH(name, &ret->names)
        if ((r = read_nodeset(config, name, ret, err)) < 0)
            return r;
    return 0;
}

static void nodeset_free(void *pointer)
{
    struct gce_nodeset *set = pointer;
    free(set->template_path);
    json_decref(set->labels);
    json_decref(set->metadata);
    json_decref(set->template);
    free(set);
}

void gce_config_done(struct gce_config *config)
{
    map_done(&config->nodes, NULL);
    map_done(&config->sets, nodeset_free);
    strv_done(&config->names);
    strv_done(&config->projects);
    free(TAKE(config->metadata_url));
}
