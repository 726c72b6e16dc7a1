#include "providers/static/static.h"

static bool detect(UNUSED const struct dmi *dmi)
{
    return true;
}

const struct cloud static_cloud = {.name = "static", .detect = detect};
