/* The layout of sacct's output: which column is which, and how a line falls into fields. */
#pragma once

#include "plan/input/record.h"

#define TABLE_COLUMN_LIMIT 256

/* Zeroed, it has no columns. */
struct table {
    size_t count;
    int columns[FIELD_COUNT]; /* from 1; 0 where there is none */
    unsigned known;           /* how many fields have one */
    char delimiter;           /* ' ' for any run of blanks */
    /* In fixed widths, where each column ends, as the rule under the header shows. */
    bool ruled;
    size_t ends[TABLE_COLUMN_LIMIT];
};

struct row_fields {
    char *items[TABLE_COLUMN_LIMIT];
    size_t count;
};

/* The delimiters that are tried, in this order. */
#define TABLE_DELIMITERS "|\t;, "

/* Takes the line for a header, with the delimiter that yields the most of sacct's names. */
void table_from_header(const char *line, struct table *ret);

/* Whether the line is a rule of dashes. It gives the widths, if it fits the header. */
bool table_take_rule(struct table *table, const char *line);

/* Cuts the line up, in place. */
void table_split(const struct table *table, char *line, struct row_fields *ret);

/* Where the row has more fields than the table, the column numbered `stretched` is taken to have
 * held the delimiter. With 0, the last ones are left over. */
void table_record(const struct table *table, const struct row_fields *row, size_t stretched,
                  struct record *ret);

/* Whether a row of that many fields has all the columns that are read. */
bool table_is_covered(const struct table *table, size_t count);

/* As record_lacks(). */
const char *table_lacks(const struct table *table, bool node_cpus_known);
