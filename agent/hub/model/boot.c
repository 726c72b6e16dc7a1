#include "hub/model/boot.h"

static const struct edge edges[] = {
    /* A VM that comes back from a suspend keeps its boot, and says so by being ready again. */
    {ANY_STAGE, BOOT_ON_READY, BOOT_READY},
    {BOOT_ENDED, BOOT_ON_SHUTDOWN, BOOT_ENDED},
    {BOOT_OUTLIVED, BOOT_ON_SHUTDOWN, BOOT_ENDED},
    {ANY_STAGE, BOOT_ON_SHUTDOWN, BOOT_SHUT_DOWN},
    {BOOT_ENDED, BOOT_ON_NODE_OFF, BOOT_ENDED},
    {BOOT_SHUT_DOWN, BOOT_ON_NODE_OFF, BOOT_ENDED},
    {ANY_STAGE, BOOT_ON_NODE_OFF, BOOT_OUTLIVED},
    {ANY_STAGE, BOOT_ON_IDENTITY, BOOT_CHECKING},
    {ANY_STAGE, BOOT_ON_CHECKS_PASSED, BOOT_STARTING},
    {ANY_STAGE, BOOT_ON_FAILED, BOOT_FAILED},
};

void boot_transition(struct boot *boot, enum boot_input input, int64_t now_usec)
{
    /* Late word of its checks does not bring back a boot that is over. */
    bool progress =
        input == BOOT_ON_IDENTITY || input == BOOT_ON_CHECKS_PASSED || input == BOOT_ON_FAILED;
    if (!progress || boot->stage < BOOT_SHUT_DOWN)
        TRANSITION(boot, edges, input, now_usec);
}

void boot_record_free(struct boot *boot)
{
    if (!boot)
        return;
    explicit_bzero(&boot->key, sizeof boot->key);
    strv_done(&boot->jobs);
    free(boot->instance_id);
    free(boot->address);
    free(boot->identity);
    free(boot);
}
