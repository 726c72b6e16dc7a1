/* Reads the file into entries, and fills a section's struct from them. */
#include "config/config.h"

#include <ctype.h>
#include <ini.h>

#include "base/file.h"

#define FILE_LIMIT (1 << 20)
/* What inih's smallest default buffer holds, less the line end. */
#define LINE_LIMIT 197
/* Stands in for a quoted ';', which inih would take for a comment. */
#define QUOTED_SEMICOLON '\x01'

static const struct {
    const char *name;
    bool named;
} known_sections[] = {
    {"cluster", false}, {"hub", false},      {"store", false}, {"metrics", false},
    {"report", false},  {"gate", false},     {"power", false}, {"gce", false},
    {"nodeset", true},  {"recovery", false}, {"agent", false}, {"check", true},
    {"slurm", false},   {"htcondor", false}, {"pbs", false},
};

/* A key and its value, or with key NULL a section's heading. */
struct entry {
    const char *section, *name, *key, *value;
    unsigned line;
};

struct config {
    char *path;
    struct entry *entries;
    size_t count;
    struct strv strings; /* everything that entries and fields point to */
};

struct parser {
    struct config *config;
    const char *rest;
    unsigned line;
    struct entry heading;
    struct error *err;
    bool failed;
};

static char *keep(struct config *config, char *string)
{
    strv_take(&config->strings, string);
    return string;
}

void config_keep_list(const struct config_value *value, struct strv *list)
{
    struct strv *field = value->field;
    size_t count = field->count + list->count;
    char **items = xcalloc(count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] =
            i < field->count ? field->items[i] : keep(value->config, list->items[i - field->count]);
    keep(value->config, (char *)items);
    *field = (struct strv){.items = items, .count = count};
    free(list->items);
    *list = (struct strv){0};
}

static void add_entry(struct parser *parser, struct entry entry)
{
    struct config *config = parser->config;
    config->entries = xreallocarray(config->entries, config->count + 1, sizeof entry);
    entry.line = parser->line;
    config->entries[config->count++] = entry;
}

#define FAIL(parser, ...) (error_format((parser)->err, __VA_ARGS__), (parser)->failed = true)

/* Headings are read here, since inih reports none that is empty and cuts long ones silently. */
static void read_heading(struct parser *parser, char *line)
{
    size_t length = strlen(line);
    if (line[length - 1] != ']') {
        FAIL(parser, "'%s' is not a heading; write [SECTION] alone on its line", line);
        return;
    }
    line[length - 1] = '\0';
    char *name = text_trim(line + 1);
    const char *word = strsep(&name, " \t");
    name = name ? text_trim(name + strspn(name, " \t\"")) : NULL;
    if (!is_empty(name) && name[strlen(name) - 1] == '"')
        name[strlen(name) - 1] = '\0';

    CLEANUP(strv_done) struct strv known = {0};
    for (size_t i = 0; i < ARRAY_LEN(known_sections); i++) {
        strv_add(&known, known_sections[i].name);
        if (!strcaseeq(word, known_sections[i].name))
            continue;
        if (known_sections[i].named && !text_is_name(name))
            FAIL(parser, "write [%s NAME], with a name of letters, digits, '.', '_' and '-'", word);
        else if (!known_sections[i].named && name)
            FAIL(parser, "[%s] takes no name; remove '%s'", word, name);
        parser->heading = (struct entry){.section = known_sections[i].name,
                                         .name = name ? keep(parser->config, xstrdup(name)) : NULL};
        add_entry(parser, parser->heading);
        return;
    }
    CLEANUP(freep) char *names = strv_join(&known, ", ");
    FAIL(parser, "unknown section [%s]; use one of: %s", word, names);
}

/* A comment begins at a ';' or '#' that starts the line or follows a space, outside quotes. */
static void cut_comment(char *line)
{
    char quote = 0;
    for (char *at = line; *at; at++) {
        if (quote && *at == ';')
            *at = QUOTED_SEMICOLON;
        else if (quote ? *at == quote : (*at == '"' || *at == '\'') && strchr(at + 1, *at))
            quote = quote ? '\0' : *at;
        else if (!quote && (*at == ';' || *at == '#') &&
                 (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static void blank_no_break_spaces(char *line)
{
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);
}

/* Hands inih one line without its indentation, which inih would take for a continuation. */
static char *next_line(char *buffer, int size, void *arg)
{
    struct parser *parser = arg;
    if (parser->failed || !*parser->rest)
        return NULL;
    size_t length = strcspn(parser->rest, "\r\n");
    CLEANUP(freep) char *whole = xstrndup(parser->rest, length);
    parser->rest += length;
    parser->rest += after_prefix(parser->rest, "\r\n") ? 2 : *parser->rest != '\0';
    parser->line++;

    blank_no_break_spaces(whole);
    cut_comment(whole);
    char *line = text_trim(whole);
    if (strlen(line) > LINE_LIMIT)
        FAIL(parser,
             "the line has %zu bytes and the limit is %d; give a list on several lines with the "
             "same key, or put a command in a script",
             strlen(line), LINE_LIMIT);
    else if (*line == '[')
        read_heading(parser, line);
    else if (*line && (!strchr(line, '=') && !strchr(line, ':')))
        FAIL(parser, "'%s' is neither KEY = VALUE nor [SECTION]; begin a comment with ';'", line);
    snprintf(buffer, size, "%s\n", *line == '[' ? "" : line);
    return parser->failed ? NULL : buffer;
}

static int on_key(void *arg, UNUSED const char *section, const char *key, const char *value)
{
    struct parser *parser = arg;
    if (!parser->heading.section)
        return !FAIL(parser, "'%s' comes before any section; put it under a heading such as [hub]",
                     key);
    char *plain_key = keep(parser->config, xstrdup(key));
    for (char *at = plain_key; *at; at++)
        *at = *at == '-' ? '_' : (char)tolower((unsigned char)*at);
    char *plain_value = keep(parser->config, xstrdup(value));
    for (char *at = plain_value; (at = strchr(at, QUOTED_SEMICOLON));)
        *at = ';';
    size_t length = strlen(plain_value);
    if (length > 1 && strchr("\"'", *plain_value) &&
        strchr(plain_value + 1, *plain_value) == plain_value + length - 1) {
        plain_value[length - 1] = '\0';
        plain_value++;
    }
    struct entry entry = parser->heading;
    entry.key = plain_key;
    entry.value = plain_value;
    add_entry(parser, entry);
    return 1;
}

int config_parse(const char *path, const char *text, size_t size, struct config **ret,
                 struct error *err)
{
    if (strlen(text) != size)
        return error_set(err, -EINVAL, "%s:1: the file is UTF-16 or not text; save it as UTF-8",
                         path);
    CLEANUP(config_freep) struct config *config = NEW(struct config);
    config->path = xstrdup(path);
    const char *after_mark = after_prefix(text, "\xef\xbb\xbf");
    struct parser parser = {.config = config, .rest = after_mark ? after_mark : text, .err = err};
    int bad_line = ini_parse_stream(next_line, &parser, on_key, &parser);
    if (parser.failed)
        return error_prefix(err, -EINVAL, "%s:%u", path, parser.line);
    if (bad_line)
        return error_set(err, -EINVAL, "%s:%d: cannot read the line; write KEY = VALUE", path,
                         bad_line);
    *ret = TAKE(config);
    return 0;
}

int config_load(const char *path, struct config **ret, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    const char *actual = path ? path : CONFIG_DEFAULT_PATH;
    int r = file_read(actual, FILE_LIMIT, &text, &size, err);
    if (r < 0 && (path || r != -ENOENT))
        return r;
    return config_parse(actual, text ? text : "", size, ret, err);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    strv_done(&config->strings);
    free(config->entries);
    free(config->path);
    free(config);
}

const char *config_file(const struct config *config)
{
    return config->path;
}

static bool in_section(const struct entry *entry, const char *section, const char *name)
{
    return streq(entry->section, section) && streq(entry->name, name);
}

static const struct entry *find(const struct config *config, const char *section, const char *name,
                                const char *key)
{
    for (size_t i = 0; i < config->count; i++)
        if (in_section(&config->entries[i], section, name) && streq(config->entries[i].key, key))
            return &config->entries[i];
    return NULL;
}

bool config_has(const struct config *config, const char *section, const char *name, const char *key)
{
    return find(config, section, name, key);
}

void config_names(const struct config *config, const char *section, struct strv *names)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct entry *entry = &config->entries[i];
        if (streq(entry->section, section) && entry->name && !strv_contains(names, entry->name))
            strv_add(names, entry->name);
    }
}

int config_blame(const struct config *config, const char *section, const char *name,
                 const char *key, struct error *err)
{
    const struct entry *entry = find(config, section, name, key);
    if (!entry)
        entry = find(config, section, name, NULL);
    return entry ? error_prefix(err, -EINVAL, "%s:%u", config->path, entry->line)
                 : error_prefix(err, -EINVAL, "%s", config->path);
}

static int parse_into(struct config *config, const struct config_key *key, const char *text,
                      void *fields, struct error *err)
{
    int r =
        key->parse(&(struct config_value){text, (char *)fields + key->offset, key, config}, err);
    return r < 0 ? error_prefix(err, r, "%s", key->name) : 0;
}

static int apply(struct config *config, const struct config_section *section,
                 const struct entry *entry, void *fields, struct error *err)
{
    CLEANUP(strv_done) struct strv known = {0};
    const struct config_key *key = section->keys;
    for (; key->name && !streq(key->name, entry->key); key++)
        strv_add(&known, key->name);
    if (!key->name) {
        CLEANUP(freep) char *names = strv_join(&known, ", ");
        return error_set(err, -EINVAL, "unknown key '%s' in [%s]; use one of: %s", entry->key,
                         section->name, names);
    }
    const struct entry *first = find(config, entry->section, entry->name, entry->key);
    if (first != entry && key->parse != config_list && key->parse != config_lines)
        return error_set(err, -EINVAL, "%s is also set on line %u; keep one of the two", key->name,
                         first->line);
    if (!*entry->value)
        return error_set(err, -EINVAL, "%s has no value; give one, or remove the line", key->name);
    return parse_into(config, key, entry->value, fields, err);
}

int config_read(struct config *config, const struct config_section *section, const char *name,
                void *ret, struct error *err)
{
    memset(ret, 0, section->size);
    for (const struct config_key *key = section->keys; key->name; key++)
        if (key->fallback && !find(config, section->name, name, key->name) &&
            parse_into(config, key, key->fallback, ret, err) < 0)
            return error_prefix(err, -EINVAL, "the default of [%s]", section->name);
    for (size_t i = 0; i < config->count; i++) {
        const struct entry *entry = &config->entries[i];
        if (entry->key && in_section(entry, section->name, name) &&
            apply(config, section, entry, ret, err) < 0)
            return error_prefix(err, -EINVAL, "%s:%u", config->path, entry->line);
    }
    return 0;
}
