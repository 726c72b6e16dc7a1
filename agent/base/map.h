/* Values by string key, walked in the order in which they were added. Zeroed, a map is empty. */
#pragma once

#include "base/base.h"

struct map_entry {
    const char *key;
    void *value;
    struct map_entry *previous, *next;
};

struct map {
    void *tree;
    struct map_entry *first, *last;
    size_t count;
};

void *map_get(const struct map *map, const char *key);

/* Copies the key. Returns the value that it replaced, or NULL. */
void *map_put(struct map *map, const char *key, void *value);

/* The value, which starts as that many zeroed bytes if the key is new. */
void *map_ensure(struct map *map, const char *key, size_t size);

/* Returns the value, or NULL. */
void *map_remove(struct map *map, const char *key);

/* free_value may be NULL. */
void map_done(struct map *map, void (*free_value)(void *));

/* Assigns each value to an existing variable. The body may remove the current entry, no other. */
#define MAP_FOREACH(variable, map)                                                      \
    for (struct map_entry *at_##variable = (map)->first, *next_##variable;              \
         at_##variable &&                                                               \
         ((variable) = at_##variable->value, next_##variable = at_##variable->next, 1); \
         at_##variable = next_##variable)
