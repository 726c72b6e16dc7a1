#include "report/page/page.h"

#include <math.h>

#include "plan/output/output.h"
#include "report/when.h"

/* Lines are drawn in a square of 100, which is stretched to the plot. Labels stay outside it. */
static const char style[] =
    ".plot svg{position:absolute;inset:0;width:100%;height:100%;overflow:visible;z-index:1}"
    ".plot path{fill:none;stroke:currentColor;stroke-width:2;vector-effect:non-scaling-stroke;"
    "stroke-linejoin:round}"
    ".plot .area{fill:currentColor;fill-opacity:.25;stroke:none}.plot .old{stroke-dasharray:5 4}"
    ".new{color:var(--good)}.old{color:var(--bad)}.area{color:var(--dim)}"
    ".plot em{position:absolute;width:9px;height:9px;margin:-4.5px;border-radius:50%;z-index:2;"
    "background:currentColor}.plot em.old{border-radius:0}"
    ".plot em.mark{width:13px;height:13px;margin:-6.5px;background:none;border:2px solid}"
    ".mark b{position:absolute;left:11px;bottom:5px;font:600 .8rem system-ui,sans-serif;"
    "white-space:nowrap}"
    ".plot+.ticks{margin-left:3.8rem}.low{height:8rem}"
    ".line{display:inline-block;width:1.6em;margin-right:.35em;vertical-align:.25em;"
    "border-top:2px solid}.line.old{border-top-style:dashed}.key.area{background:var(--line)}"
    ".tiles{display:grid;grid-template-columns:repeat(4,1fr);white-space:normal}"
    "@media (max-width:40rem){.tiles{grid-template-columns:1fr 1fr}th,td.l{white-space:normal}}"
    "h1{font-size:1.35rem}pre{background:var(--card);color:inherit;padding:.6rem .8rem;"
    "border-radius:6px}";

/* A trace that begins before this counts from its own start, and not from 1970. */
#define UNDATED_USEC (3650 * USEC_PER_DAY)

#define SVG "<svg viewBox='0 0 100 100' preserveAspectRatio=none>"

static void write_grid(const struct page *page, const struct grid *grid)
{
    page_write(page, "<div class=scroll><table><thead>");
    for (size_t i = 0; i < grid->cells.count; i++) {
        bool first = i % grid->columns == 0;
        page_write(page, "%s%s<%s%s>%t", i == grid->columns ? "<tbody>" : "", first ? "<tr>" : "",
                   i < grid->columns ? "th" : "td", first ? " class=l" : "", grid->cells.items[i]);
    }
    page_write(page, "</table></div>\n");
}

static void write_tiles(const struct page *page, const struct plan *plan)
{
    const struct totals *ways = plan->totals[TRIAL_RECORDED];
    page_write(page, "<div class=tiles>");
    for (int way = WAY_PLAIN; way <= WAY_PLAN; way += WAY_PLAN)
        page_write(page, "<div><b>%d s</b><span class=dim>mean wait %s</span></div>",
                   (int)lround(totals_mean_wait(&ways[way])), way ? "with the plan" : "now");
    for (int way = WAY_PLAIN; way <= WAY_PLAN; way += WAY_PLAN)
        page_write(page, "<div><b>%s</b><span class=dim>%t %s</span></div>",
                   FORMAT_AMOUNT(plan_cost(plan, &ways[way])), plan_cost_unit(plan),
                   way ? "with the plan" : "now");
    page_write(page, "</div>\n");
}

struct curve_plot {
    const struct page *page;
    const struct plan *plan;
    double right, top;
};

static void write_dot(const struct curve_plot *plot, const struct totals *totals, const char *class,
                      const char *label)
{
    double cost = plan_cost(plot->plan, totals), wait = totals_mean_wait(totals);
    page_write(plot->page, "<em class='%s' style='left:%f%%;bottom:%f%%' title='%s %t, %s s'>",
               class, 100 * cost / plot->right, 100 * wait / plot->top, FORMAT_AMOUNT(cost),
               plan_cost_unit(plot->plan), FORMAT_AMOUNT(wait));
    page_write(plot->page, label ? "<b>%s</b></em>" : "</em>", label);
}

static void write_series(const struct curve_plot *plot, const struct curve_point *points,
                         size_t count, const char *class)
{
    page_write(plot->page, SVG "<path class=%s d='", class);
    for (size_t i = 0; i < count; i++)
        page_write(plot->page, "%s%f %f", i ? "L" : "M",
                   100 * plan_cost(plot->plan, &points[i].totals) / plot->right,
                   100 - 100 * totals_mean_wait(&points[i].totals) / plot->top);
    page_write(plot->page, "'/></svg>");
    for (size_t i = 0; i < count; i++)
        write_dot(plot, &points[i].totals, class, NULL);
}

static void include(struct curve_plot *plot, const struct totals *totals)
{
    plot->right = fmax(plot->right, 1.05 * plan_cost(plot->plan, totals));
    plot->top = fmax(plot->top, totals_mean_wait(totals));
}

static void write_curve(const struct page *page, const struct plan *plan)
{
    const struct totals *ways = plan->totals[TRIAL_RECORDED];
    struct curve_plot plot = {page, plan, 0.01, 1};
    size_t timers = plan_timers_shown(plan);
    include(&plot, &ways[WAY_PLAIN]);
    include(&plot, &ways[WAY_PLAN]);
    for (size_t i = 0; i < timers; i++)
        include(&plot, &plan->timers[i].totals);
    for (size_t i = 0; i < plan->budget_count; i++)
        include(&plot, &plan->budgets[i].totals);
    plot.right = fmax(plot.right, 1.5 * plan_cost(plan, &ways[WAY_PLAIN])); /* room for its label */

    plot.top = page_begin_plot(page, "", "Mean wait against cost", plot.top, 1, " s");
    write_series(&plot, plan->timers, timers, "old");
    write_series(&plot, plan->budgets, plan->budget_count, "new");
    write_dot(&plot, &ways[WAY_PLAIN], "mark", "now");
    write_dot(&plot, &ways[WAY_PLAN], "mark", "plan");
    page_write(page, "</div><div class=ticks>");
    double step = page_tick(plot.right);
    step *= plot.right / step > 5.5 ? 2 : 1;
    for (int i = 0; i * step < 0.87 * plot.right; i++)
        page_write(page, "<span style='left:%f%%'>%s</span>", 100 * i * step / plot.right,
                   i ? FORMAT_AMOUNT(i * step) : "0");
    page_write(page,
               "</div><div class=legend><span><i class='line new'></i>warm nodes, by budget</span>"
               "<span><i class='line old'></i>a fixed SuspendTime</span><span class=dim>Up: mean "
               "wait. Across: %t for idle and booting nodes.</span></div>\n",
               plan_cost_unit(plan));
}

/* In steps, since each value is a mean over its stretch. `below` may be NULL. */
static void write_steps(const struct page *page, const char *class, const double *values,
                        const double *below, double top)
{
    bool filled = streq(class, "area");
    page_write(page, "<path class=%s d='M0 ", class);
    for (int i = 0; i < WEEK_BINS; i++)
        page_write(page, "%s%fH%f",
                   i        ? "V"
                   : filled ? "100V"
                            : "",
                   100 - 100 * (values[i] + (below ? below[i] : 0)) / top,
                   100.0 * (i + 1) / WEEK_BINS);
    page_write(page, "%s'/>", filled ? "V100Z" : "");
}

static void write_time_axis(const struct page *page, const struct plan *plan,
                            const struct week *week)
{
    page_write(page, "<div class=axis>");
    for (int i = 0; i <= 2; i++) {
        int64_t at = week->begin_usec + i * (WEEK_BINS / 2) * week->step_usec;
        if (plan->begin_usec < UNDATED_USEC)
            page_write(page, "<span>day %s</span>", FORMAT_AMOUNT((double)at / USEC_PER_DAY));
        else
            page_write(page, "<span>%s</span>", FORMAT_LOCAL(at, "%a %b %-d, %R"));
    }
    page_write(page, "</div>");
}

static void write_week(const struct page *page, const struct plan *plan)
{
    const struct week *now = &plan->weeks[WAY_PLAIN], *planned = &plan->weeks[WAY_PLAN];
    if (now->step_usec < USEC_PER_SEC)
        return;
    double most_up = 1, most_spare = 1;
    for (int i = 0; i < WEEK_BINS; i++) {
        most_up = fmax(most_up, planned->demand[i] + planned->spares[i]);
        most_spare = fmax(most_spare, fmax(now->spares[i], planned->spares[i]));
    }
    bool whole = now->step_usec == USEC_PER_HOUR;
    page_write(page, "<h2>%s</h2><p class=dim>Demand against nodes up, as the mean of each %s.",
               whole ? "The last week" : "The whole period",
               whole ? "hour" : FORMAT_DURATION(now->step_usec));
    double top = page_begin_plot(page, "", "Demand and nodes up", most_up, 1, "");
    page_write(page, SVG);
    write_steps(page, "area", planned->demand, NULL, top);
    write_steps(page, "new", planned->spares, planned->demand, top);
    page_write(page, "</svg></div>");
    write_time_axis(page, plan, now);
    page_write(page, "<div class=legend><span><i class='key area'></i>nodes that jobs hold</span>"
                     "<span><i class='line new'></i>nodes up, with the plan</span></div>"
                     "<h3>The spare nodes alone</h3>");
    top = page_begin_plot(page, "low", "Spare nodes", most_spare, 1, "");
    page_write(page, SVG);
    write_steps(page, "old", now->spares, NULL, top);
    write_steps(page, "new", planned->spares, NULL, top);
    page_write(page, "</svg></div>");
    write_time_axis(page, plan, now);
    page_write(page, "<div class=legend><span><i class='line new'></i>with the plan</span>"
                     "<span><i class='line old'></i>now</span></div>\n");
}

void plan_write_page(const struct plan *plan, const char *source, FILE *out)
{
    CLEANUP(wording_done) struct wording wording;
    wording_make(plan, source, &wording);
    const struct page *page = &(struct page){.out = out};
    page_begin(page, "Muster plan", style);
    page_write(page, "<p class=dim>Muster plan<h1>%t</h1>", wording.headline);
    write_tiles(page, plan);
    STRV_FOREACH(paragraph, &wording.opening)
        page_write(page, "<p>%t", paragraph);
    page_write(page, "<h2>Side by side</h2>");
    write_grid(page, &wording.ways);
    page_write(page, "<h2>Wait against cost</h2><p class=dim>%t", wording.curve_remark);
    write_curve(page, plan);
    page_write(page, "<details><summary>The curve's figures</summary>");
    write_grid(page, &wording.curve);
    page_write(page, "</details>");
    write_week(page, plan);
    page_write(page, "<h2>How well it holds</h2><p class=dim>%t", wording.trials_remark);
    write_grid(page, &wording.trials);
    page_write(page, "<h2>Partitions</h2>");
    write_grid(page, &wording.pools);
    page_write(page, "<h2>For muster.conf</h2><pre>");
    page_write_escaped(page, wording.config, SIZE_MAX);
    page_write(page, "</pre></main><footer>");
    STRV_FOREACH(note, &wording.notes)
        page_write(page, "<p>%t", note);
    page_write(page, "<p>Made by Muster " MUSTER_VERSION ".</footer></body></html>\n");
}
