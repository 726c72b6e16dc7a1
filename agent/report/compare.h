/* Two sets of starts, phase by phase. */
#pragma once

#include "report/summary.h"

#define COMPARE_MINIMUM 10 /* boots on each side */
#define COMPARE_CONFIDENCE "99.5%"

enum change {
    CHANGE_TOO_THIN,
    CHANGE_NONE,
    CHANGE_SMALL,
    CHANGE_FASTER,
    CHANGE_SLOWER,
    CHANGE_COUNT
};

/* Of the medians, the second less the first. The interval is set unless the data is too thin. */
struct difference {
    int measure;
    size_t count[2];
    int64_t median_usec[2];
    int64_t usec, low_usec, high_usec;
    enum change change;
};

struct comparison {
    char *names[2];
    size_t boots[2];
    struct difference differences[PHASE_COUNT + 1]; /* the phases, and the startup */
    bool regression, too_thin;
};

extern const char *const change_names[CHANGE_COUNT];
extern const char *const change_meanings[CHANGE_COUNT];

/* A side is "KEY=VALUE", a value alone, a day or a month, or "SINCE..UNTIL". */
int comparison_make(const struct report *report, const char *const sides[2], struct comparison *ret,
                    struct error *err);
void comparison_of_subsets(const struct report *report, const struct subset sides[2],
                           const char *const names[2], struct comparison *ret);
/* One measure alone, of the latest starts, however small its change. */
enum change subsets_differ(const struct report *report, const struct subset sides[2], int measure);
void comparison_done(struct comparison *comparison);

/* A sentence, to be freed. */
char *comparison_verdict(const struct comparison *comparison);
