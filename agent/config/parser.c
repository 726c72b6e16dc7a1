/* Turns the file into lines. A line that cannot be read gets a fault, and the rest go on. */
#include <ctype.h>
#include <ini.h>

#include "base/array.h"
#include "base/file.h"
#include "config/config.h"

#define FILE_LIMIT (1 << 20)
#define LINE_LIMIT 4096

struct parser {
    struct config *config;
    const char *rest;
    struct config_line line; /* the one in hand */
};

static char *keep(struct parser *parser, char *string)
{
    strv_take(parser->config->strings, string);
    return string;
}

#define FAULT(parser, ...) ((parser)->line.fault = keep(parser, xasprintf(__VA_ARGS__)))

static void add_line(struct parser *parser)
{
    struct config *config = parser->config;
    *APPEND(config->lines, config->count) = parser->line;
}

/* Headings are read here, since inih reports none that is empty and cuts long ones silently. One
 * that lacks a bracket still ends the section before it. */
static void read_heading(struct parser *parser, const char *text)
{
    const char *inside = text + (*text == '['), *close = strchrnul(inside, ']');
    if (*text != '[' || !streq(close, "]"))
        FAULT(parser, "'%s' is not a heading; write [SECTION] alone on its line", text);
    char *name = text_trim(keep(parser, xstrndup(inside, close - inside)));
    parser->line.section = text_lower(strsep(&name, " \t"));
    name = name ? text_trim(name + strspn(name, " \t\"")) : NULL;
    if (!is_empty(name) && name[strlen(name) - 1] == '"')
        name[strlen(name) - 1] = '\0';
    parser->line.name = name;
    parser->line.heading = true;
}

/* A comment begins at a ';' or '#' that starts the line or follows a space, outside quotes. */
static void cut_comment(char *line)
{
    char quote = 0;
    for (char *at = line; *at; at++) {
        if (quote ? *at == quote : (*at == '"' || *at == '\'') && strchr(at + 1, *at))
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

/* Returns whether it is a line for inih. */
static bool read_line(struct parser *parser)
{
    size_t length = strcspn(parser->rest, "\r\n");
    char *whole = keep(parser, xstrndup(parser->rest, length));
    parser->rest += length;
    parser->rest += after_prefix(parser->rest, "\r\n") ? 2 : *parser->rest != '\0';
    blank_no_break_spaces(whole);
    cut_comment(whole);
    const char *text = text_trim(whole);
    parser->line = (struct config_line){.section = parser->line.section,
                                        .name = parser->line.name,
                                        .text = text,
                                        .number = parser->line.number + 1};
    length = strlen(text);
    size_t key_length = strcspn(text, "=:");
    if (!length)
        return false;
    if (length > LINE_LIMIT)
        FAULT(parser,
              "the line has %zu bytes and the limit is %d; give a list on several lines with the "
              "same key, or put a command in a script",
              length, LINE_LIMIT);
    else if (*text == '[' || (key_length == length && text[length - 1] == ']'))
        read_heading(parser, text);
    else
        FAULT(parser, "'%.200s' is neither KEY = VALUE nor [SECTION]; begin a comment with ';'",
              text); /* until inih has found its key */
    add_line(parser);
    return !parser->line.heading && length <= LINE_LIMIT;
}

/* inih's buffer has a size that its packager fixed, as a rule 200 bytes. So it gets the start of
 * each line, and on_key() takes the value from the whole. */
static char *next_line(char *buffer, int size, void *arg)
{
    struct parser *parser = arg;
    while (*parser->rest) {
        if (read_line(parser)) {
            snprintf(buffer, size, "%.*s\n", size - 3, parser->line.text);
            return buffer;
        }
    }
    return NULL;
}

static int on_key(void *arg, UNUSED const char *section, const char *key, UNUSED const char *start)
{
    struct parser *parser = arg;
    struct config_line *line = &parser->config->lines[parser->config->count - 1];
    const char *separator = strpbrk(line->text, "=:");
    if (!separator)
        return 1;
    char *plain_key = text_lower(keep(parser, xstrdup(key)));
    for (char *at = plain_key; (at = strchr(at, '-'));)
        *at = '_';
    char *value = text_trim(keep(parser, xstrdup(separator + 1)));
    size_t length = strlen(value);
    if (length > 1 && strchr("\"'", *value) && strchr(value + 1, *value) == value + length - 1) {
        value[length - 1] = '\0';
        value++;
    }
    line->key = plain_key;
    line->value = value;
    line->fault = NULL;
    return 1;
}

int config_parse(const char *path, const char *text, size_t size, struct config **ret,
                 struct error *err)
{
    if (strlen(text) != size)
        return error_set(err, -EINVAL, "%s:1: the file is UTF-16 or not text; save it as UTF-8",
                         path);
    struct parser parser = {.config = NEW(struct config), .rest = text_skip_bom(text)};
    parser.config->strings = NEW(struct strv);
    parser.config->path = keep(&parser, xstrdup(path));
    ini_parse_stream(next_line, &parser, on_key, &parser);
    *ret = parser.config;
    return 0;
}

const char *config_choose_file(const char *given)
{
    const char *inherited = getenv("MUSTER_CONFIG");
    return given ?: is_empty(inherited) ? NULL : inherited;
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
    strv_done(config->strings);
    free(config->strings);
    free(config->lines);
    free(config);
}
