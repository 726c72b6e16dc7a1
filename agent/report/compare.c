/* Boot times have long tails, so medians are compared, with the interval of Price and Bonett
 * (2002), which assumes no shape. Each interval is at 99.5%, so that the ten together hold at 95%.
 * Jobs that shared a boot are not independent: only the first of them counts. */
#include "report/compare.h"

#include <fnmatch.h>
#include <math.h>

#include "io/clock.h"
#include "report/when.h"

#define CONFIDENCE_Z 2.807
#define DEFAULT_THRESHOLD 0.05
#define SMALLEST_SHARE 0.01 /* of the startup */

const char *const change_names[CHANGE_COUNT] = {"too_thin", "none", "small", "faster", "slower"};
const char *const change_meanings[CHANGE_COUNT] = {"too few to tell", "no clear change",
                                                   "too small to matter", "faster", "SLOWER"};

/* A boot is known by its node and the moment it was up. Never 0. */
static uint64_t boot_key(const struct report *report, const struct row *row)
{
    uint64_t key = (uint64_t)row->used.at_usec[AT_UP];
    for (const char *at = report_text(report, row->last_node); at && *at; at++)
        key = key * 1099511628211U + (unsigned char)*at;
    return key * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

static struct subset one_for_each_boot(const struct report *report, const struct subset *all)
{
    struct subset first = {xcalloc(all->count + 1, sizeof *first.rows), 0};
    size_t slots = all->count * 3 / 2 + 1;
    CLEANUP(freep) uint64_t *seen = xcalloc(slots, sizeof *seen);
    for (size_t i = 0; i < all->count; i++) {
        const struct row *row = subset_row(report, all, i);
        if (row->outcome != OUTCOME_STARTED)
            continue;
        uint64_t key = boot_key(report, row);
        size_t slot = (key >> 32) * slots >> 32;
        while (seen[slot] && seen[slot] != key)
            slot = slot + 1 < slots ? slot + 1 : 0;
        if (!seen[slot])
            first.rows[first.count++] = all->rows[i];
        if (row->used.at_usec[AT_UP])
            seen[slot] = key;
    }
    return first;
}

/* Returns the variance of the median. */
static double estimate(const struct report *report, const struct subset *subset, int side,
                       struct difference *d)
{
    size_t n;
    CLEANUP(freep) int64_t *values = subset_values(report, subset, d->measure, &n);
    d->count[side] = n;
    d->median_usec[side] = n ? select_nth(values, n, (n - 1) / 2) : UNKNOWN_USEC;
    if (n < COMPARE_MINIMUM)
        return 0;
    size_t rank = (size_t)lround((double)(n + 1) / 2 - sqrt((double)n)), middle = (n - 1) / 2;
    int64_t low = select_nth(values, middle + 1, rank - 1);
    int64_t high = select_nth(values + middle, n - middle, n - rank - middle);
    double z = (double)(n + 1 - 2 * rank) / sqrt((double)n);
    return pow((double)(high - low) / (2 * z), 2);
}

static void measure_difference(const struct report *report, const struct subset sides[2],
                               struct difference *d)
{
    double variance = estimate(report, &sides[0], 0, d) + estimate(report, &sides[1], 1, d);
    d->usec = d->median_usec[1] - d->median_usec[0];
    size_t fewest = MIN(d->count[0], d->count[1]);
    if (fewest < COMPARE_MINIMUM)
        return;
    /* The first term of Student's correction, since the variance is itself an estimate. */
    double z = CONFIDENCE_Z * (1 + (CONFIDENCE_Z * CONFIDENCE_Z + 1) / (4 * (double)fewest));
    d->low_usec = d->usec - llround(z * sqrt(variance));
    d->high_usec = d->usec + llround(z * sqrt(variance));
    d->change = d->low_usec > 0 ? CHANGE_SLOWER : d->high_usec < 0 ? CHANGE_FASTER : CHANGE_NONE;
}

/* More would not change the answer, for a difference worth a finding. */
static struct subset latest_boots(const struct report *report, const struct subset *all)
{
    size_t count = MIN(all->count, 50000);
    return one_for_each_boot(report, &(struct subset){all->rows + all->count - count, count});
}

enum change subsets_differ(const struct report *report, const struct subset sides[2], int measure)
{
    struct subset boots[] = {latest_boots(report, &sides[0]), latest_boots(report, &sides[1])};
    struct difference difference = {.measure = measure};
    measure_difference(report, boots, &difference);
    subset_done(&boots[0]);
    subset_done(&boots[1]);
    return difference.change;
}

void comparison_of_subsets(const struct report *report, const struct subset sides[2],
                           const char *const names[2], struct comparison *ret)
{
    *ret = (struct comparison){0};
    struct subset boots[2];
    for (int i = 0; i < 2; i++) {
        boots[i] = one_for_each_boot(report, &sides[i]);
        ret->boots[i] = boots[i].count;
        ret->names[i] = text_clean(names[i], 256, false);
    }
    for (int i = 0; i <= PHASE_COUNT; i++) {
        ret->differences[i].measure = i < PHASE_COUNT ? i : MEASURE_STARTUP;
        measure_difference(report, boots, &ret->differences[i]);
    }
    const struct difference *startup = &ret->differences[PHASE_COUNT];
    double threshold =
        report->options->threshold > 0 ? report->options->threshold : DEFAULT_THRESHOLD;
    for (struct difference *d = ret->differences; d <= startup; d++) {
        double least = MAX(threshold * (double)d->median_usec[0],
                           SMALLEST_SHARE * (double)startup->median_usec[0]);
        if (d->change >= CHANGE_FASTER && (double)imaxabs(d->usec) < least)
            d->change = CHANGE_SMALL;
        /* The queue follows the load, and not the image. */
        if (d->change == CHANGE_SLOWER && d->measure != PHASE_QUEUE)
            ret->regression = true;
    }
    ret->too_thin = startup->change == CHANGE_TOO_THIN;
    subset_done(&boots[0]);
    subset_done(&boots[1]);
}

static struct subset with_trait(const struct report *report, int trait, const char *pattern)
{
    CLEANUP(freep) bool *fits = xcalloc(report->kind_count + 1, sizeof *fits);
    for (size_t i = 0; i < report->kind_count; i++) {
        const char *value = report->kinds[i]->traits.value[trait];
        fits[i] = value && (streq(pattern, value) || fnmatch(pattern, value, 0) == 0);
    }
    struct subset subset = {xcalloc(report->row_count + 1, sizeof *subset.rows), 0};
    for (size_t i = 0; i < report->row_count; i++)
        if (fits[report->rows[i].kind])
            subset.rows[subset.count++] = (uint32_t)i;
    return subset;
}

static int parse_period(const char *text, struct period *ret, struct error *err)
{
    int64_t now = clock_wall_usec();
    const char *dots = strstr(text, "..");
    if (!dots) {
        int r = when_parse(text, now, ret, err);
        if (r >= 0 && ret->begin_usec == ret->end_usec)
            ret->end_usec = INT64_MAX;
        return r;
    }
    CLEANUP(freep) char *first = xstrndup(text, dots - text);
    struct period since = {0}, until = {.end_usec = INT64_MAX};
    if ((*first && when_parse(first, now, &since, err) < 0) ||
        (dots[2] && when_parse(dots + 2, now, &until, err) < 0))
        return -EINVAL;
    *ret = (struct period){since.begin_usec, until.end_usec};
    return 0;
}

static int find_side(const struct report *report, const char *text, struct subset *ret,
                     struct error *err)
{
    CLEANUP(freep) char *key = xstrndup(text, strcspn(text, "="));
    int named = text[strlen(key)] ? grouping_from_name(key) : -1;
    if (named >= 0 && named < TRAIT_COUNT) {
        *ret = with_trait(report, named, text + strlen(key) + 1);
        return 0;
    }
    for (int trait = TRAIT_IMAGE; trait >= 0; trait--) {
        *ret = with_trait(report, trait, text);
        if (ret->count)
            return 0;
        free(TAKE(ret->rows));
    }
    struct period period;
    if (parse_period(text, &period, err) < 0)
        return strstr(text, "..")
                   ? error_prefix(err, -EINVAL, "--compare")
                   : error_set(
                         err, -EINVAL,
                         "--compare: '%s' is not a period, nor the image, zone, machine type, "
                         "node set or partition of any start; '--by image' lists the images",
                         text);
    ret->rows = xcalloc(report->row_count + 1, sizeof *ret->rows);
    for (size_t i = 0; i < report->row_count; i++) {
        int64_t at = row_time(&report->rows[i]);
        if (at >= period.begin_usec && at < period.end_usec)
            ret->rows[ret->count++] = (uint32_t)i;
    }
    return 0;
}

int comparison_make(const struct report *report, const char *const sides[2], struct comparison *ret,
                    struct error *err)
{
    struct subset subsets[2] = {0};
    int r = find_side(report, sides[0], &subsets[0], err);
    if (r >= 0)
        r = find_side(report, sides[1], &subsets[1], err);
    if (r >= 0)
        comparison_of_subsets(report, subsets, sides, ret);
    subset_done(&subsets[0]);
    subset_done(&subsets[1]);
    return r;
}

void comparison_done(struct comparison *comparison)
{
    free(comparison->names[0]);
    free(comparison->names[1]);
}

char *comparison_verdict(const struct comparison *c)
{
    if (c->too_thin)
        return xasprintf("The data is too thin to tell: %s has %zu boots and %s has %zu, and each "
                         "needs at least %d.",
                         c->names[0], c->boots[0], c->names[1], c->boots[1], COMPARE_MINIMUM);
    const struct difference *worst = NULL, *startup = &c->differences[PHASE_COUNT];
    for (const struct difference *d = &c->differences[PHASE_WAKE]; d < startup; d++)
        if (d->change == CHANGE_SLOWER && (!worst || d->usec > worst->usec))
            worst = d;
    if (c->regression) {
        worst = worst ?: startup;
        return xasprintf("Regression: %s takes %s longer with %s than with %s.",
                         measure_name(worst->measure), FORMAT_DURATION(worst->usec), c->names[1],
                         c->names[0]);
    }
    if (startup->change == CHANGE_FASTER)
        return xasprintf("No regression: jobs start %s sooner with %s than with %s.",
                         FORMAT_DURATION(-startup->usec), c->names[1], c->names[0]);
    return xasprintf("No regression was found. A slowdown of the startup by less than %s could "
                     "have gone unseen.",
                     FORMAT_DURATION(MAX(startup->high_usec, 0)));
}
