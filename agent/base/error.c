#include "base/error.h"

void error_format(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    /* The arguments may point into the old text. */
    struct error fresh;
    FORMAT_INTO(fresh.text, format);
    *err = fresh;
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    struct error prefix;
    FORMAT_INTO(prefix.text, format);
    error_format(err, "%s: %s", prefix.text, err->text);
}
