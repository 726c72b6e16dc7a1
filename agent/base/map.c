/* libc's balanced tree for look-up, so that no choice of keys makes it slow; a list for order. */
#include "base/map.h"

#include <search.h>

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

static struct map_entry *find(const struct map *map, const char *key)
{
    struct map_entry **found = tfind(&(struct map_entry){.key = key}, &map->tree, compare);
    return found ? *found : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    const struct map_entry *entry = find(map, key);
    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    struct map_entry *entry = find(map, key);
    if (entry) {
        void *old = entry->value;
        entry->value = value;
        return old;
    }
    size_t key_size = strlen(key) + 1;
    entry = xcalloc(1, sizeof *entry + key_size);
    *entry = (struct map_entry){memcpy(entry + 1, key, key_size), value, map->last, NULL};
    must(tsearch(entry, &map->tree, compare));
    *(map->last ? &map->last->next : &map->first) = entry;
    map->last = entry;
    map->count++;
    return NULL;
}

void *map_ensure(struct map *map, const char *key, size_t size)
{
    void *value = map_get(map, key);
    if (!value)
        map_put(map, key, value = xcalloc(1, size));
    return value;
}

void *map_remove(struct map *map, const char *key)
{
    CLEANUP(freep) struct map_entry *entry = find(map, key);
    if (!entry)
        return NULL;
    tdelete(entry, &map->tree, compare);
    *(entry->previous ? &entry->previous->next : &map->first) = entry->next;
    *(entry->next ? &entry->next->previous : &map->last) = entry->previous;
    map->count--;
    return entry->value;
}

void map_done(struct map *map, void (*free_value)(void *))
{
    for (struct map_entry *entry = map->first; entry && free_value; entry = entry->next)
        free_value(entry->value);
    tdestroy(map->tree, free);
    *map = (struct map){0};
}
