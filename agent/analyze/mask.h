/* Replaces host names, user names and addresses, each with the same stand-in wherever it occurs. */
#pragma once

#include "api/dialect.h"

struct mask;

struct mask *mask_new(void);
void mask_free(struct mask *mask);
DEFINE_CLEANUP(struct mask *, mask_free)

/* Remembers the names that the line's fields hold. */
void mask_learn(struct mask *mask, const struct log_line *line);

/* Hides the names learnt, and whatever has the shape of an address, a domain name, USER@HOST or an
 * id of a user, project or instance. mask may be NULL for a plain copy; NULL gives NULL. */
char *mask_text(struct mask *mask, const char *text);
