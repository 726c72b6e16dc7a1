/* The forms of a plan. Text and page show the same sentences and tables, which are made once. */
#pragma once

#include "plan/plan.h"

/* source says where the history is from, as "jobs.txt". */
void plan_write_text(const struct plan *plan, const char *source, FILE *out);
void plan_write_json(const struct plan *plan, FILE *out);
void plan_write_page(const struct plan *plan, const char *source, FILE *out);

/* Row by row, the heading first. The first column is text, and the others are figures. */
struct grid {
    size_t columns;
    struct strv cells;
};

struct wording {
    char *headline;
    struct strv opening, notes;
    struct grid ways, trials, curve, pools;
    const char *trials_remark, *curve_remark;
    char *config;
};

void wording_make(const struct plan *plan, const char *source, struct wording *ret);
void wording_done(struct wording *wording);

/* The lines for muster.conf, to be freed. */
char *plan_config(const struct plan *plan);

/* In money if the plan has prices, and else in node-hours. */
double plan_cost(const struct plan *plan, const struct totals *totals);
const char *plan_cost_unit(const struct plan *plan);

/* How many of the curve's timers are worth showing beside its budgets. */
size_t plan_timers_shown(const struct plan *plan);

/* "6,048", "48.2" or "0.35". It lasts until the block ends. */
const char *format_amount(double amount, char buffer[FORMAT_SIZE]);
#define FORMAT_AMOUNT(amount) format_amount(amount, (char[FORMAT_SIZE]){0})
