/* What every file needs: cleanup, allocation, string tests and units of time. Only libc. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define UNUSED __attribute__((unused))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

/* Times and durations are int64_t microseconds throughout. */
#define USEC_PER_MSEC INT64_C(1000)
#define USEC_PER_SEC INT64_C(1000000)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)

/* Beside EXIT_SUCCESS and EXIT_FAILURE: bad usage or configuration. */
#define EXIT_USAGE 2

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines FUNCTIONp, for use as CLEANUP(FUNCTIONp). */
#define DEFINE_CLEANUP(type, function)                        \
    static inline void function##p(__typeof__(type) *pointer) \
    {                                                         \
        if (*pointer)                                         \
            function(*pointer);                               \
    }

/* Yields a pointer and clears the variable, so that its cleanup does nothing. */
#define TAKE(variable)                            \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL;                        \
        taken_;                                   \
    })

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

DEFINE_CLEANUP(FILE *, fclose)

/* NULL equals only NULL. */
static inline bool streq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool strcaseeq(const char *a, const char *b)
{
    return a && b ? strcasecmp(a, b) == 0 : a == b;
}

static inline bool is_empty(const char *text)
{
    return !text || !*text;
}

/* The rest of text after prefix, or NULL. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* In a function like printf: writes its text into the array, as far as that fits. */
#define FORMAT_INTO(array, format)                      \
    do {                                                \
        va_list args_;                                  \
        va_start(args_, format);                        \
        vsnprintf(array, sizeof(array), format, args_); \
        va_end(args_);                                  \
    } while (0)

/* Running out of memory is fatal, so these never fail. The plugin must not use them. */
void *must(void *allocated) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* NULL for NULL */
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* Frees *field and stores a copy of text, which may be NULL. */
void replace_string(char **field, const char *text);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
