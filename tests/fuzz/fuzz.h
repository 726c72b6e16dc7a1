/* A fuzz target is a table of related parsers. An input's first byte picks one, by its letter or
 * else by its value, and the rest is the parser's text. */
#pragma once

#include "base/error.h"

struct fuzz_parser {
    char letter;
    /* text is a copy that it may change, with a NUL after size bytes. True if it was accepted. */
    bool (*parse)(char *text, size_t size);
};

/* Each target defines these; the table ends with an empty row. */
extern const char fuzz_name[];
extern const struct fuzz_parser fuzz_parsers[];

/* Ends the program, as a finding, if something that a parser promises is not so. */
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
void fuzz_fail(const char *condition, const char *file, int line) __attribute__((noreturn));

bool fuzz_one(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A directory that is removed at exit; and a file in it, whose path lasts until the next call. */
const char *fuzz_directory(void);
const char *fuzz_file(const char *name, const char *text, size_t size);
