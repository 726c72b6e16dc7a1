#include "plan/output/output.h"

#define WIDTH 100

static void write_paragraph(const char *text, const char *indent, FILE *out)
{
    for (const char *lead = indent; *text; lead = *indent ? "  " : "") {
        size_t length = strlen(text), room = WIDTH - strlen(lead);
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;
        length = space ? (size_t)(space - text) : length;
        fprintf(out, "%s%.*s\n", lead, (int)length, text);
        text += length + (space != NULL);
    }
}

static void write_grid(const char *title, const struct grid *grid, const char *remark, FILE *out)
{
    CLEANUP(freep) int *widths = xcalloc(grid->columns, sizeof *widths);
    for (size_t i = 0; i < grid->cells.count; i++)
        widths[i % grid->columns] =
            MAX(widths[i % grid->columns], (int)strlen(grid->cells.items[i]));
    fprintf(out, "\n%s\n", title);
    for (size_t i = 0; i < grid->cells.count; i++) {
        size_t column = i % grid->columns;
        fprintf(out, "  %*s%s", column ? widths[column] : -widths[column], grid->cells.items[i],
                column + 1 == grid->columns ? "\n" : "");
    }
    if (remark)
        write_paragraph(remark, "  ", out);
}

void plan_write_text(const struct plan *plan, const char *source, FILE *out)
{
    CLEANUP(wording_done) struct wording wording;
    wording_make(plan, source, &wording);
    /* On one line, so that it can be pasted into a mail. */
    fprintf(out, "%s\n\n", wording.headline);
    STRV_FOREACH(paragraph, &wording.opening)
        write_paragraph(paragraph, "", out);
    write_grid("Side by side", &wording.ways, NULL, out);
    write_grid("How well it holds", &wording.trials, wording.trials_remark, out);
    write_grid("Wait against cost", &wording.curve, wording.curve_remark, out);
    write_grid("Partitions", &wording.pools, NULL, out);
    fprintf(out, "\nFor muster.conf\n\n%s\nNotes\n", wording.config);
    STRV_FOREACH(note, &wording.notes)
        write_paragraph(note, "- ", out);
}
