#include "report/aside.h"

static void *write_to_memory(void *arg)
{
    struct aside *aside = arg;
    CLEANUP(fclosep) FILE *memory = must(open_memstream(&aside->text, &aside->size));
    aside->write(memory, aside->arg);
    return NULL;
}

void aside_begin(struct aside *aside, void (*write)(FILE *out, const void *arg), const void *arg)
{
    *aside = (struct aside){.write = write, .arg = arg};
    aside->apart = pthread_create(&aside->thread, NULL, write_to_memory, aside) == 0;
}

void aside_append(struct aside *aside, FILE *out)
{
    if (!aside->apart) {
        aside->write(out, aside->arg);
        return;
    }
    pthread_join(aside->thread, NULL);
    fwrite(aside->text, 1, aside->size, out);
    free(aside->text);
}
