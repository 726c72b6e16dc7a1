#include "api/dialect.h"

#include <ctype.h>

/* Bounds the search of a pattern that has several open-ended parts. */
#define MATCH_STEPS 256
#define NUMBER_LIMIT INT64_C(1000000000000)

struct matching {
    struct log_line *line;
    unsigned steps;
};

static inline unsigned char fold(char c)
{
    return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool capture(struct log_line *line, char type, const char *from, const char *to)
{
    if (type == '*')
        return true;
    if (to == from || line->field_count == LOG_FIELDS)
        return false;
    line->fields[line->field_count++] = (struct log_field){from - line->text, to - from, type};
    return true;
}

static const char *field_end(char type, const char *at, char stop)
{
    if (type == 'd')
        while (*at >= '0' && *at <= '9')
            at++;
    else
        while ((unsigned char)*at > ' ' && *at != stop)
            at++;
    return at;
}

static bool match(struct matching *matching, const char *at, const char *pattern);

static bool match_shortest(struct matching *matching, char type, const char *from, const char *rest)
{
    struct log_line *line = matching->line;
    if (!*rest)
        return capture(line, type, from, from + strlen(from));
    unsigned fields = line->field_count;
    char one = *rest, other = one == ' ' ? '\t' : isalpha((unsigned char)one) ? one ^ ' ' : one;
    for (const char *to = from; matching->steps++ < MATCH_STEPS; to++) {
        while (*to != one && *to != other && *to)
            to++;
        if (!*to)
            break;
        if (capture(line, type, from, to) && match(matching, to, rest))
            return true;
        line->field_count = fields;
    }
    return false;
}

static bool match(struct matching *matching, const char *at, const char *pattern)
{
    for (;; pattern++) {
        /* Most of the time goes here. What is special in a pattern sorts before '&'. */
        while (*pattern == *at && *pattern > '%')
            pattern++, at++;
        if (!*pattern)
            return true;
        if (*pattern == '%') {
            char type = *++pattern;
            if (type == 's' || type == '*')
                return match_shortest(matching, type, at, pattern + 1);
            const char *end = field_end(type, at, pattern[1]);
            if (!capture(matching->line, type, at, end))
                return false;
            at = end;
        } else if (*pattern == ' ') {
            if (!is_blank(*at))
                return false;
            while (is_blank(*at))
                at++;
        } else if (*pattern == *at || fold(*pattern) == fold(*at)) {
            at++;
        } else {
            return *pattern == '$' && !*at;
        }
    }
}

bool log_match(struct log_line *line, const char *at, const char *pattern)
{
    unsigned fields = line->field_count;
    if (match(&(struct matching){.line = line}, at, pattern))
        return true;
    line->field_count = fields;
    return false;
}

static inline uint8_t bucket(const char *text)
{
    return fold(text[0]) * 31 + fold(text[1]);
}

/* Links hold a rule's index plus one. */
static void index_rules(struct log_rules *rules)
{
    for (size_t i = rules->count; i--;) {
        uint8_t *first = &rules->first[bucket(rules->rules[i].pattern)];
        rules->next[i] = *first;
        rules->lead[i] = strcspn(rules->rules[i].pattern, "%$");
        while (rules->rules[i].pattern[rules->lead[i] - 1] == ' ')
            rules->lead[i]--;
        *first = i + 1;
    }
    rules->indexed = true;
}

bool log_match_rules(struct log_line *line, const char *at, struct log_rules *rules)
{
    if (!rules->indexed)
        index_rules(rules);
    for (unsigned link = *at ? rules->first[bucket(at)] : 0; link; link = rules->next[link - 1]) {
        const struct log_rule *rule = &rules->rules[link - 1];
        size_t lead = rules->lead[link - 1];
        if (strncmp(at, rule->pattern, lead) != 0)
            lead = 0;
        if (log_match(line, at + lead, rule->pattern + lead)) {
            line->kind = rule->kind;
            return true;
        }
    }
    return false;
}

const char *log_field_text(const struct log_line *line, struct log_field field,
                           char buffer[LOG_FIELD_SIZE])
{
    size_t length = MIN(field.length, LOG_FIELD_SIZE - 1);
    memcpy(buffer, line->text + field.at, length);
    buffer[length] = '\0';
    return buffer;
}

int64_t log_number(const struct log_line *line, unsigned index)
{
    const struct log_field *field = &line->fields[index];
    int64_t number = 0;
    for (unsigned i = 0; i < field->length; i++)
        number = MIN(number * 10 + (line->text[field->at + i] - '0'), NUMBER_LIMIT);
    return number;
}
