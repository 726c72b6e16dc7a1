/* Numbers by the time at which they are due; of equal times, the lower number comes first.
 * Zeroed, a heap is empty. */
#pragma once

#include "base/base.h"

struct heap_item {
    int64_t at;
    uint64_t number;
};

struct heap {
    struct heap_item *items;
    size_t count, capacity;
};

void heap_push(struct heap *heap, int64_t at, uint64_t number);
uint64_t heap_pop(struct heap *heap); /* which must not be empty */
void heap_done(struct heap *heap);

/* INT64_MAX if the heap is empty. */
static inline int64_t heap_next(const struct heap *heap)
{
    return heap->count ? heap->items[0].at : INT64_MAX;
}
