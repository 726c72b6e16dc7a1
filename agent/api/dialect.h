/* What `muster analyze` asks of a scheduler: which lines of its logs matter, and what they mean.
 * The reader finds each line's time and host, and hands over the lines of all files by time. */
#pragma once

#include "api/analysis.h"

#define LOG_FIELDS 6
#define LOG_LINE_LIMIT 8192 /* the rest of a longer line is dropped */

/* A part of a line. Its type is the letter that a pattern captured it with. */
struct log_field {
    uint16_t at, length;
    char type;
};

/* Kinds from 1 up are the dialect's own. */
#define LOG_NOISE 0 /* the scheduler's line, with nothing to tell */

struct log_line {
    const char *text; /* all of it, less any quoting; lasts for the call alone */
    int64_t at_usec;  /* a line that is not timed has the time of the one before it */
    uint32_t origin;  /* stands for its host, or if it names none, for its file */
    uint16_t message; /* where the text goes on after the time, host and program */
    bool timed;
    bool precise; /* to less than a second */
    bool dated;   /* the log gave its day */
    bool vague;   /* a dialect sets it for a line that it wants only for its time */
    uint8_t kind, field_count;
    struct log_field host, fields[LOG_FIELDS];
};

struct dialect {
    const char *name;   /* as people write it */
    const char *daemon; /* how its programs' names begin */
    /* Given text, message and timed, sets kind and fields. It is called for every line of every
     * file, in no order, so it must be quick and remember nothing. */
    bool (*recognise)(struct log_line *line);
    /* Optional: whether the line spells out its own time, and so the log's year and zone. */
    bool (*tells_time)(const struct log_line *line, int64_t *ret_usec, int64_t *ret_offset_usec);

    void *(*create)(struct analysis *analysis);
    void (*take)(void *self, const struct log_line *line);
    /* Time is about to go back: nothing that follows belongs to anything that came before. */
    void (*interrupt)(void *self);
    /* Adds the findings, and frees self. */
    void (*finish)(void *self);
};

/* A pattern matches the start of a text, in any case. A space matches any run of blanks, $ the end
 * of the text, and these capture a field that is not empty:
 *   %d  digits
 *   %w  a word, up to a blank or the pattern's next character
 *   %h  a word that names hosts; %u a user; %p a partition, cluster or the like
 *   %s  the shortest text that lets the rest match; last in a pattern, all that is left
 * %* skips as %s does, but may be empty and is not captured. */
struct log_rule {
    uint8_t kind;
    const char *pattern;
};

/* Rules, tried in their order. They are indexed on first use; there may be 254. */
struct log_rules {
    const struct log_rule *rules;
    size_t count;
    bool indexed;
    uint8_t first[256], next[254];
    uint8_t lead[254]; /* the length of the literal that each begins with */
};
#define LOG_RULES(array)                            \
    {                                               \
        .rules = (array), .count = ARRAY_LEN(array) \
    }

/* Both match at a place in line->text, and append to its fields. A rule begins with a literal. */
bool log_match(struct log_line *line, const char *at, const char *pattern);
bool log_match_rules(struct log_line *line, const char *at, struct log_rules *rules);

/* A field as a string of at most 511 bytes, which lasts until the block ends; "" if absent. */
#define LOG_FIELD_SIZE 512
const char *log_field_text(const struct log_line *line, struct log_field field,
                           char buffer[LOG_FIELD_SIZE]);
#define LOG_FIELD(line, index) \
    log_field_text(line, (line)->fields[index], (char[LOG_FIELD_SIZE]){0})
#define LOG_HOST(line) log_field_text(line, (line)->host, (char[LOG_FIELD_SIZE]){0})

/* The origin as a key for a map. */
static inline const char *log_origin_key(const struct log_line *line, char buffer[FORMAT_SIZE])
{
    hex_encode(&line->origin, sizeof line->origin, buffer);
    return buffer;
}
#define LOG_ORIGIN(line) log_origin_key(line, (char[FORMAT_SIZE]){0})

/* A field that %d captured; at most 10^12, so that it can be scaled to microseconds. */
int64_t log_number(const struct log_line *line, unsigned index);
