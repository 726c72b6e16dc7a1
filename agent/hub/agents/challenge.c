#include "hub/agents/challenge.h"

#include "base/text.h"
#include "proto/wire.h"

#define STAMP_LENGTH 32
#define USED_LIMIT 200000

void challenges_init(struct challenges *challenges)
{
    *challenges = (struct challenges){0};
    key_random(&challenges->secret);
}

void challenges_done(struct challenges *challenges)
{
    map_done(&challenges->used, NULL);
    key_wipe(&challenges->secret);
}

static void seal(const struct challenges *challenges, const char *stamp, char ret[KEY_HEX_SIZE])
{
    struct key mac;
    key_mac(&challenges->secret, &mac, stamp, NULL);
    hex_encode(mac.bytes, KEY_SIZE, ret);
}

void challenge_issue(struct challenges *challenges, int64_t now_usec, char ret[CHALLENGE_SIZE])
{
    char stamp[STAMP_LENGTH + 1];
    snprintf(stamp, sizeof stamp, "%016" PRIx64 "%016" PRIx64, (uint64_t)now_usec,
             challenges->issued++);
    seal(challenges, stamp, stpcpy(ret, stamp));
}

static bool expired(const char *stamp, int64_t now_usec)
{
    char issued[17] = "";
    memcpy(issued, stamp, 16);
    return now_usec - (int64_t)strtoull(issued, NULL, 16) > CHALLENGE_LIFETIME_USEC;
}

bool challenge_use(struct challenges *challenges, const char *challenge, int64_t now_usec)
{
    struct map *used = &challenges->used;
    while (used->first && expired(used->first->key, now_usec))
        map_remove(used, used->first->key);
    if (strlen(challenge) != CHALLENGE_SIZE - 1 || used->count >= USED_LIMIT)
        return false;
    char stamp[STAMP_LENGTH + 1] = "", expected[KEY_HEX_SIZE];
    memcpy(stamp, challenge, STAMP_LENGTH);
    seal(challenges, stamp, expected);
    return wire_signature_matches(expected, challenge + STAMP_LENGTH) &&
           !expired(stamp, now_usec) && !map_put(used, stamp, challenges);
}
