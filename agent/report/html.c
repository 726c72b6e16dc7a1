#include "report/render.h"

void render_html(const struct report *report, const struct comparison *comparison, FILE *out)
{
    CLEANUP(freep) char *text = NULL;
    size_t size;
    FILE *memory = must(open_memstream(&text, &size));
    render_text(report, comparison, memory);
    fclose(memory);
    fputs("<!DOCTYPE html><meta charset=utf-8><title>Muster</title><pre>", out);
    for (const char *at = text; *at; at++)
        if (*at == '<' || *at == '&')
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
    fputs("</pre>\n", out);
}
