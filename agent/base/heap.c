#include "base/heap.h"

static bool before(struct heap_item a, struct heap_item b)
{
    return a.at != b.at ? a.at < b.at : a.number < b.number;
}

void heap_push(struct heap *heap, int64_t at, uint64_t number)
{
    if (heap->count == heap->capacity) {
        heap->capacity = heap->capacity * 2 + 64;
        heap->items = xreallocarray(heap->items, heap->capacity, sizeof *heap->items);
    }
    struct heap_item item = {at, number}, *items = heap->items;
    size_t i = heap->count++;
    for (; i && before(item, items[(i - 1) / 2]); i = (i - 1) / 2)
        items[i] = items[(i - 1) / 2];
    items[i] = item;
}

uint64_t heap_pop(struct heap *heap)
{
    struct heap_item *items = heap->items, top = items[0], last = items[--heap->count];
    size_t i = 0;
    for (size_t child; (child = 2 * i + 1) < heap->count; i = child) {
        child += child + 1 < heap->count && before(items[child + 1], items[child]);
        if (!before(items[child], last))
            break;
        items[i] = items[child];
    }
    items[i] = last;
    return top.number;
}

void heap_done(struct heap *heap)
{
    free(heap->items);
    *heap = (struct heap){0};
}
