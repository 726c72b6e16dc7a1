/* The agent's spool, as a crash or a full disk may leave it. */
#include "fuzz.h"
#include "node/spool.h"
#include "proto/event.h"
#include "proto/wire.h"

static struct spool *open_spool(enum boot_kind *ret_kind)
{
    static const struct boot_marks marks = {"kernel", .uptime_usec = USEC_PER_HOUR};
    struct spool *spool;
    struct error err;
    FUZZ_CHECK(spool_open(fuzz_directory(), fuzz_directory(), &marks, &spool, ret_kind, &err) >= 0);
    return spool;
}

static json_t *all_events(const struct spool *spool)
{
    int64_t last, previous = 0;
    json_t *events = spool_events_after(spool, 0, SPOOL_EVENTS_LIMIT, SPOOL_BYTES_LIMIT, &last);
    for (size_t i = 0; i < json_array_size(events); i++) {
        int64_t seq = json_get_integer(json_array_get(events, i), "seq", 0);
        FUZZ_CHECK(seq > previous && seq <= spool_last_seq(spool));
        previous = seq;
    }
    return events;
}

/* Whatever was found, the agent can go on, and a restart then finds the same events. */
static bool spool_file(char *text, size_t size)
{
    fuzz_file("spool", text, size);
    enum boot_kind kind, next_kind;
    struct spool *spool = open_spool(&kind);
    FUZZ_CHECK(strlen(spool_boot(spool)) == WIRE_BOOT_ID_LENGTH);
    spool_add(spool, EVENT_READY, USEC_PER_HOUR, NULL);
    JSON_AUTO json_t *before = all_events(spool);
    spool_free(spool);

    spool = open_spool(&next_kind);
    JSON_AUTO json_t *after = all_events(spool);
    spool_free(spool);
    FUZZ_CHECK(json_array_size(before) && json_equal(before, after));
    return kind == BOOT_SAME && json_array_size(before) > 1;
}

const char fuzz_name[] = "spool";
const struct fuzz_parser fuzz_parsers[] = {{'s', spool_file}, {0}};
