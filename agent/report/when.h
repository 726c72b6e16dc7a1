/* Dates and times as people type them, and as reports show them: in the local zone. */
#pragma once

#include "base/text.h"

/* A day or a month lasts; a moment ends where it begins. */
struct period {
    int64_t begin_usec, end_usec;
};

int when_parse(const char *text, int64_t now_usec, struct period *ret, struct error *err);

struct period when_day_of(int64_t usec);

/* With strftime's format. It lasts until the block ends. */
const char *when_format(int64_t usec, const char *format, char buffer[FORMAT_SIZE]);
#define FORMAT_LOCAL(usec, format) when_format(usec, format, (char[FORMAT_SIZE]){0})
