/* A growing list of owned strings. Zeroed, it is empty; otherwise items ends with NULL. */
#pragma once

#include "base/base.h"

struct strv {
    char **items;
    size_t count, capacity;
};

char *strv_take(struct strv *list, char *item); /* returns item */
void strv_add(struct strv *list, const char *item);
void strv_extend(struct strv *list, const struct strv *more);
bool strv_contains(const struct strv *list, const char *item);
char *strv_join(const struct strv *list, const char *separator);
void strv_done(struct strv *list);

/* The list as an argv. */
static inline const char *const *strv_items(const struct strv *list)
{
    return (const char *const *)list->items;
}

// NOLINTBEGIN(bugprone-macro-parentheses): item is a declaration
#define STRV_FOREACH(item, list)                                                                   \
    for (const char *const *at_##item = strv_items(list), *item; at_##item && (item = *at_##item); \
         at_##item++)
// NOLINTEND(bugprone-macro-parentheses)
