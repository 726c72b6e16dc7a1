#include "providers/pbs/output.h"

#include <ctype.h>
#include <time.h>

#include "base/hostlist.h"

#define TEXT_LIMIT 256
#define JOB_ID_LIMIT 280

int pbs_parse_listing(const char *text, size_t size, const char *key, json_t **ret,
                      struct error *err)
{
    /* A job's environment is printed too, in whatever encoding its owner has. */
    CLEANUP(freep) char *clean = text_clean(text, size, true);
    json_error_t where = {.text = "not an object"};
    JSON_AUTO json_t *answer = json_loads(clean, JSON_DECODE_INT_AS_REAL, &where);
    if (!json_is_object(answer))
        return error_set(err, -EBADMSG, "PBS's answer is not JSON: %s", where.text);
    json_t *listing = json_object_get(answer, key);
    *ret = json_is_object(listing) ? json_incref(listing) : must(json_object());
    return 0;
}

static char *text_of(const json_t *object, const char *key)
{
    const char *text = json_get_string(object, key);
    return is_empty(text) ? NULL : text_clean(text, TEXT_LIMIT, false);
}

/* pbsnodes prints seconds, and qstat a date. */
static int64_t time_of(const json_t *object, const char *key)
{
    const char *date = json_get_string(object, key);
    struct tm fields = {0};
    if (date && strptime(date, "%a %b %d %H:%M:%S %Y", &fields))
        return MAX(timegm(&fields), 0) * USEC_PER_SEC;
    return json_count(object, key) * USEC_PER_SEC;
}

/* From "16gb" or "24681188kb". */
static uint64_t megabytes(const char *size)
{
    static const char units[] = "bkmgtp";
    char *unit;
    double value = strtod(size ?: "", &unit);
    const char *rank = value > 0 && *unit ? strchr(units, tolower((unsigned char)*unit)) : NULL;
    for (const char *at = units; rank && at < rank; at++)
        value *= 1024;
    return value > 0 && value < 1e18 ? (uint64_t)value >> 20 : 0;
}

/* The host in "n1.example.org" or "n1/0*2"; NULL if that is no name. */
static char *node_name(const char *text, bool short_names)
{
    CLEANUP(freep) char *name = xstrndup(text, strcspn(text, short_names ? "./:" : "/:"));
    return text_is_name(name) ? TAKE(name) : NULL;
}

static void read_state(const char *state, struct scheduler_node *node)
{
    static const struct {
        const char *word;
        enum node_power power;
        bool drained;
    } words[] = {
        {"down", NODE_OFF, false},
        {"state-unknown", NODE_OFF, false},
        {"unresolvable", NODE_OFF, false},
        {"Stale", NODE_OFF, false},
        {"sleep", NODE_OFF, false},
        {"initializing", NODE_BOOTING, false},
        {"provisioning", NODE_BOOTING, false},
        {"wait-provisioning", NODE_BOOTING, false},
        /* Sites keep a new node offline until it is set up, and a cycle would pass it over. */
        {"offline", NODE_BOOTING, true},
        {"offline_by_mom", NODE_BOOTING, true},
        {"maintenance", NODE_UP, true},
    };
    node->power = NODE_UP;
    CLEANUP(freep) char *copy = xstrdup(state);
    for (char *rest = copy, *word; (word = strsep(&rest, ", "));) {
        for (size_t i = 0; i < ARRAY_LEN(words); i++) {
            if (!streq(word, words[i].word))
                continue;
            node->power = MIN(node->power, words[i].power);
            node->drained |= words[i].drained;
        }
    }
}

void pbs_read_nodes(json_t *nodes, bool short_names, scheduler_node_fn *each, void *arg)
{
    const char *host;
    json_t *entry;
    json_object_foreach(nodes, host, entry) {
        CLEANUP(freep) char *name = node_name(host, short_names);
        CLEANUP(freep) char *state = text_of(entry, "state");
        if (!name || !state)
            continue;
        CLEANUP(freep) char *comment = text_of(entry, "comment");
        const json_t *resources = json_object_get(entry, "resources_available");
        int64_t changed_usec = time_of(entry, "last_state_change_time");
        struct scheduler_node node = {
            .name = name,
            .state = state,
            .cpus = json_count(resources, "ncpus"),
            .gpus = json_count(resources, "ngpus"),
            .memory_mb = megabytes(json_get_string(resources, "mem")),
            .heard_usec = changed_usec ? changed_usec + USEC_PER_SEC : 0,
        };
        read_state(state, &node);
        node.reason = node.power != NODE_UP || node.drained ? comment : NULL;
        each(&node, arg);
    }
}

bool pbs_is_job_id(const char *text)
{
    static const char allowed[] = "0123456789[]._-abcdefghijklmnopqrstuvwxyz"
                                  "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t length = strspn(text, allowed);
    return isdigit((unsigned char)*text) && !text[length] && length <= JOB_ID_LIMIT;
}

void pbs_read_placed_jobs(json_t *nodes, bool short_names, const struct strv *names,
                          struct strv *ids)
{
    const char *host;
    json_t *entry;
    json_object_foreach(nodes, host, entry) {
        const json_t *jobs = json_object_get(entry, "jobs");
        CLEANUP(freep) char *name = node_name(host, short_names);
        if (!jobs || !name || !strv_contains(names, name))
            continue;
        for (size_t i = 0; i < json_array_size(jobs); i++) {
            const char *id = json_string_value(json_array_get(jobs, i));
            if (id && pbs_is_job_id(id) && !strv_contains(ids, id))
                strv_add(ids, id);
        }
    }
}

/* From "n1/0*2+n2/0". */
static char *job_nodes(const json_t *entry, bool short_names)
{
    CLEANUP(freep) char *chunks = xstrdup(json_get_string(entry, "exec_host"));
    CLEANUP(strv_done) struct strv names = {0};
    for (char *rest = chunks, *chunk; (chunk = strsep(&rest, "+"));) {
        CLEANUP(freep) char *name = node_name(chunk, short_names);
        if (name && !strv_contains(&names, name))
            strv_take(&names, TAKE(name));
    }
    return hostlist_format(&names);
}

static enum job_state job_state(const json_t *entry)
{
    const char *letter = json_get_string(entry, "job_state");
    if (!is_empty(letter) && strchr("RESU", *letter))
        return JOB_RUNNING;
    if (!is_empty(letter) && strchr("FXM", *letter))
        return json_object_get(entry, "stime") ? JOB_FINISHED : JOB_CANCELLED;
    return JOB_PENDING;
}

void pbs_read_jobs(json_t *jobs, bool short_names, scheduler_job_fn *each, void *arg)
{
    const char *id;
    json_t *entry;
    json_object_foreach(jobs, id, entry) {
        if (!pbs_is_job_id(id) || !json_is_object(entry))
            continue;
        CLEANUP(freep) char *nodes = job_nodes(entry, short_names);
        CLEANUP(freep) char *queue = text_of(entry, "queue");
        CLEANUP(freep) char *comment = text_of(entry, "comment");
        enum job_state state = job_state(entry);
        const struct scheduler_job job = {
            .id = id,
            .label = id,
            .attempt = MAX(json_count(entry, "run_count"), 1),
            .state = state,
            .nodes = nodes,
            .partition = queue ? queue : "",
            .reason = state == JOB_RUNNING ? NULL : comment,
            .submitted_usec = time_of(entry, "qtime"),
            .eligible_usec = time_of(entry, "etime"),
            .started_usec = time_of(entry, "stime"),
        };
        each(&job, arg);
    }
}

/* The server's setting is the default scheduler's. Either being off is taken for both. */
void pbs_cycle_directives(const char *listing, struct strv *directives)
{
    CLEANUP(freep) char *copy = xstrdup(listing);
    const char *sched = NULL;
    bool in_server = false, server_on = false, default_off = false;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (*line && !isspace((unsigned char)*line)) {
            in_server = after_prefix(line, "Server ");
            sched = after_prefix(text_trim(line), "Sched ");
            continue;
        }
        const char *value = after_prefix(text_trim(line), "scheduling = ");
        bool on = strcaseeq(value, "True");
        if (value && in_server)
            server_on = on;
        else if (value && streq(sched, "default"))
            default_off = !on;
        else if (on && sched && text_is_name(sched))
            strv_take(directives, xasprintf("set sched %s scheduling = true", sched));
    }
    if (server_on && !default_off)
        strv_add(directives, "set server scheduling = true");
}

char *pbs_conf_value(const char *text, const char *name)
{
    CLEANUP(freep) char *copy = xstrdup(text_skip_bom(text));
    char *found = NULL;
    for (char *rest = copy, *value; (value = strsep(&rest, "\n"));) {
        char *key = strsep(&value, "=");
        if (value && streq(text_trim(key), name))
            found = text_trim(value);
    }
    return is_empty(found) ? NULL : xstrdup(found);
}
