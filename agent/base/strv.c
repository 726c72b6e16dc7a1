#include "base/strv.h"

char *strv_take(struct strv *list, char *item)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = MAX(list->capacity * 2, 4);
        list->items = xreallocarray(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
    return item;
}

void strv_add(struct strv *list, const char *item)
{
    strv_take(list, xstrdup(item));
}

void strv_extend(struct strv *list, const struct strv *more)
{
    STRV_FOREACH(item, more)
        strv_add(list, item);
}

bool strv_contains(const struct strv *list, const char *item)
{
    STRV_FOREACH(member, list)
        if (streq(member, item))
            return true;
    return false;
}

char *strv_join(const struct strv *list, const char *separator)
{
    size_t size = 1;
    STRV_FOREACH(item, list)
        size += strlen(item) + strlen(separator);
    char *joined = xcalloc(size, 1), *end = joined;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return joined;
}

void strv_done(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}
