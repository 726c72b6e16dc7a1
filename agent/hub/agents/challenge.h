/* Challenges for registration. Handing one out keeps no state, so that anyone may ask; only those
 * that a valid proof has used are remembered, until they would have expired. */
#pragma once

#include "base/key.h"
#include "base/map.h"

#define CHALLENGE_LIFETIME_USEC USEC_PER_MINUTE
#define CHALLENGE_SIZE (32 + KEY_HEX_SIZE)

struct challenges {
    struct key secret; /* of this process alone, so a restart voids every challenge */
    uint64_t issued;
    struct map used;
};

void challenges_init(struct challenges *challenges);
void challenges_done(struct challenges *challenges);

void challenge_issue(struct challenges *challenges, int64_t now_usec, char ret[CHALLENGE_SIZE]);

/* True once for each challenge that was issued here and has not expired. */
bool challenge_use(struct challenges *challenges, const char *challenge, int64_t now_usec);
