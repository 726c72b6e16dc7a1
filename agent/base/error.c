#include "base/error.h"

#include <stdarg.h>

void error_format(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    /* The arguments may point into the old text. */
    struct error fresh;
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, args);
    va_end(args);
    *err = fresh;
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    struct error prefix;
    va_list args;
    va_start(args, format);
    vsnprintf(prefix.text, sizeof prefix.text, format, args);
    va_end(args);
    error_format(err, "%s: %s", prefix.text, err->text);
}
