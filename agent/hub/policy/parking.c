#include "hub/policy/parking.h"

static uint64_t bit(unsigned node)
{
    return UINT64_C(1) << node % 64;
}

void parking_add(struct parking *parking, unsigned node)
{
    parking->count += !(parking->words[node / 64] & bit(node));
    parking->words[node / 64] |= bit(node);
    parking->top = MAX(parking->top, node / 64);
}

bool parking_take(struct parking *parking, unsigned node)
{
    bool parked = parking->words[node / 64] & bit(node);
    parking->words[node / 64] &= ~bit(node);
    parking->count -= parked;
    return parked;
}

bool parking_evict(struct parking *parking, unsigned limit, unsigned *ret_node)
{
    if (parking->count <= limit)
        return false;
    while (!parking->words[parking->top])
        parking->top--;
    *ret_node = parking->top * 64 + 63 - __builtin_clzll(parking->words[parking->top]);
    return parking_take(parking, *ret_node);
}
