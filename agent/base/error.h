/* A function fails with a negative errno for its caller, and a text for the operator. */
#pragma once

#include "base/base.h"

struct error {
    char text[1024];
};

void error_format(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_format_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);

/* Both yield code, which is read first: it is often -errno. err may be NULL. */
#define error_set(err, code, ...)       \
    ({                                  \
        int code_ = (code);             \
        error_format(err, __VA_ARGS__); \
        code_ < 0 ? code_ : -EIO;       \
    })

/* Puts "PREFIX: " before the text. */
#define error_prefix(err, code, ...)           \
    ({                                         \
        int code_ = (code);                    \
        error_format_prefix(err, __VA_ARGS__); \
        code_ < 0 ? code_ : -EIO;              \
    })
