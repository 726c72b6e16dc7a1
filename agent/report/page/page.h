/* The parts of the HTML page. All of it is drawn here, as markup and CSS, so that it also reads in
 * a mail client that runs no script; the script only sorts tables. Every list has a limit, so the
 * page does not grow with the data. */
#pragma once

#include "report/render.h"

struct page {
    const struct report *report;
    struct subset all;
    struct summary summary;
    FILE *out;
};

extern const char page_style[], page_script[];

/* Like fprintf, with only these: %s markup of our own, %t text to escape (NULL is "unknown"),
 * %d an int, %f a double, and %%. */
void page_write(const struct page *page, const char *format, ...);

void page_legend(const struct page *page, bool with_shares);
/* The parts of a mean start, after the queue; full_usec fills the width. */
void page_stack(const struct page *page, const struct summary *summary, double full_usec);

void page_over_time(const struct page *page);
void page_distributions(const struct page *page);
void page_slowest(const struct page *page);
void page_comparison(const struct page *page, const struct comparison *comparison);
