/* Arrays that grow at the end, and need no capacity beside their count. */
#pragma once

#include "base/base.h"

/* Makes room for one more item in an array that only this function has sized. */
static inline void *array_grow(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : xreallocarray(items, MAX(2 * count, 1), size);
}

/* The address of a new last item. */
#define APPEND(items, count) \
    ((items) = array_grow(items, count, sizeof *(items)), &(items)[(count)++])
