/* Hostlists as Slurm writes them: "gpu[001-016,20],r[0-3]n[0-7]". Only libc. */
#pragma once

#include "base/text.h"

#define HOSTLIST_LIMIT 100000

/* Splits at white space, and at the commas outside brackets. */
void hostlist_split(const char *text, struct strv *items);

/* Adds the names, in order. Each passes text_is_name(); over HOSTLIST_LIMIT is -E2BIG.
 * After an error the list is as it was. */
int hostlist_expand(const char *text, struct strv *names, struct error *err);

/* The names in their order, with runs folded. */
char *hostlist_format(const struct strv *names);
