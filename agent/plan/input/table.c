#include "plan/input/table.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define SHORTEST_ABBREVIATION 3

/* Of two columns for one field, the one that comes first here is read. */
static const struct column_name {
    const char *name;
    enum field field;
} names[] = {
    {"jobid", FIELD_ID},          {"jobidraw", FIELD_ID},         {"jobname", FIELD_NAME},
    {"user", FIELD_USER},         {"username", FIELD_USER},       {"uid", FIELD_USER},
    {"cluster", FIELD_CLUSTER},   {"partition", FIELD_PARTITION}, {"submit", FIELD_SUBMIT},
    {"submittime", FIELD_SUBMIT}, {"eligible", FIELD_ELIGIBLE},   {"eligibletime", FIELD_ELIGIBLE},
    {"start", FIELD_START},       {"starttime", FIELD_START},     {"end", FIELD_END},
    {"endtime", FIELD_END},       {"elapsedraw", FIELD_ELAPSED},  {"elapsed", FIELD_ELAPSED},
    {"nnodes", FIELD_NODES},      {"allocnodes", FIELD_NODES},    {"nodes", FIELD_NODES},
    {"reqnodes", FIELD_NODES},    {"ncpus", FIELD_CPUS},          {"alloccpus", FIELD_CPUS},
    {"cpus", FIELD_CPUS},         {"alloctres", FIELD_TRES},      {"nodelist", FIELD_NODE_LIST},
    {"state", FIELD_STATE},
};

/* Only letters count, as in "Job ID" and "NodeList%30". sacct cuts a name to its column's width. */
static const struct column_name *find_name(const char *text)
{
    char word[16];
    size_t length = 0;
    for (; *text && length < sizeof word - 1; text++)
        if (isalpha((unsigned char)*text))
            word[length++] = (char)tolower((unsigned char)*text);
    word[length] = '\0';
    const struct column_name *found = NULL;
    bool unique = length >= SHORTEST_ABBREVIATION;
    for (const struct column_name *it = names; it < names + ARRAY_LEN(names); it++) {
        if (streq(it->name, word))
            return it;
        if (after_prefix(it->name, word)) {
            unique &= !found || found->field == it->field;
            found = found ?: it;
        }
    }
    return unique ? found : NULL;
}

static void read_header(const char *line, char delimiter, struct table *table)
{
    *table = (struct table){.delimiter = delimiter};
    CLEANUP(freep) char *copy = xstrdup(line);
    struct row_fields row;
    table_split(table, copy, &row);
    table->count = row.count;
    const struct column_name *chosen[FIELD_COUNT] = {0};
    for (size_t i = 0; i < row.count; i++) {
        const struct column_name *name = find_name(row.items[i]);
        if (!name || (chosen[name->field] && chosen[name->field] <= name))
            continue;
        table->known += !chosen[name->field];
        chosen[name->field] = name;
        table->columns[name->field] = (int)i + 1;
    }
}

void table_from_header(const char *line, struct table *ret)
{
    *ret = (struct table){0};
    for (const char *delimiter = TABLE_DELIMITERS; *delimiter; delimiter++) {
        struct table table;
        read_header(line, *delimiter, &table);
        if (table.known > ret->known)
            *ret = table;
    }
}

bool table_take_rule(struct table *table, const char *line)
{
    if (line[strspn(line, "-=+|: \t,;")] || !strstr(line, "--"))
        return false;
    size_t count = 0;
    for (size_t at = 0; table->delimiter == ' ' && line[at] && count < TABLE_COLUMN_LIMIT; at++)
        if (line[at] == '-' && line[at + 1] != '-')
            table->ends[count++] = at + 1;
    table->ruled = count && count == table->count;
    return true;
}

static bool split_fixed(const struct table *table, char *line, struct row_fields *row)
{
    size_t length = strlen(line);
    for (size_t i = 0; i < table->count; i++)
        if (table->ends[i] < length && line[table->ends[i]] != ' ')
            return false;
    for (size_t begin = 0; row->count < table->count; begin = table->ends[row->count++] + 1) {
        line[MIN(table->ends[row->count], length)] = '\0';
        row->items[row->count] = text_trim(line + MIN(begin, length));
    }
    return true;
}

/* The end of a value that has blanks of its own, or else of the word. */
static char *end_of_words(char *at)
{
    char *end = at + strcspn(at, " \t");
    bool is_day = end - at == 10 && strspn(at, DIGITS "-/.") == 10;
    if (after_prefix(at, "CANCELLED by "))
        end += strlen(" by");
    else if (!after_prefix(at, "None assigned") &&
             !(is_day && *end == ' ' && end[1 + strspn(end + 1, DIGITS)] == ':'))
        return end;
    return end + 1 + strcspn(end + 1, " \t");
}

/* sacct quotes nothing, so with commas between fields, n[1,3] and cpu=1,node=1 are each one. */
static char *end_of_commas(char *field)
{
    for (char *at = field;; at++) {
        at += strcspn(at, ",[");
        if (*at == '[') {
            size_t length = strspn(at + 1, DIGITS ",-%");
            at += at[1 + length] == ']' ? length : 0;
            continue;
        }
        size_t key = *at ? strcspn(at + 1, "=, ") + 1 : 0;
        if (!key || at[key] != '=' || !memchr(field, '=', at - field) ||
            memmem(field, at - field, at + 1, key))
            return at;
    }
}

/* If the field is in quotes, as spreadsheets write it, removes them and returns its end. */
static char *unquote(char *field, char delimiter)
{
    char *open = field + strspn(field, " "), *close = open;
    if (*open != '"')
        return NULL;
    while ((close = strchr(close + 1, '"')) && close[1] == '"')
        close++;
    char *end = close ? close + 1 + (delimiter == ' ' ? 0 : strspn(close + 1, " ")) : NULL;
    if (!end || (*end && *end != delimiter))
        return NULL;
    *open = *close = ' ';
    return end;
}

void table_split(const struct table *table, char *line, struct row_fields *ret)
{
    char delimiter = table->delimiter;
    ret->count = 0;
    if (table->ruled && split_fixed(table, line, ret))
        return;
    for (bool more = true; more && ret->count < TABLE_COLUMN_LIMIT;) {
        if (delimiter == ' ' && !*(line += strspn(line, " \t")))
            return;
        char *end = unquote(line, delimiter)
                        ?: delimiter == ' ' ? end_of_words(line)
                       : delimiter == ','   ? end_of_commas(line)
                                            : strchrnul(line, delimiter);
        more = *end;
        *end = '\0';
        ret->items[ret->count++] = text_trim(line);
        line = end + more;
    }
}

void table_record(const struct table *table, const struct row_fields *row, size_t stretched,
                  struct record *ret)
{
    size_t surplus = stretched && row->count > table->count ? row->count - table->count : 0;
    *ret = (struct record){0};
    for (int field = 0; field < FIELD_COUNT; field++) {
        size_t column = table->columns[field];
        column += column > stretched ? surplus : 0;
        if (column)
            ret->fields[field] = column <= row->count ? row->items[column - 1] : "";
    }
}

bool table_is_covered(const struct table *table, size_t count)
{
    /* Between blanks, any field may be the missing one. Tabs at a line's end are lost anyway. */
    if (table->delimiter == ' ' || count < 3)
        return count >= table->count;
    for (int field = 0; field < FIELD_COUNT && table->delimiter != '\t'; field++)
        if ((size_t)table->columns[field] > count)
            return false;
    return true;
}

const char *table_lacks(const struct table *table, bool node_cpus_known)
{
    struct record record;
    table_record(table, &(struct row_fields){0}, 0, &record);
    return record_lacks(&record, node_cpus_known);
}
