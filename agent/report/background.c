#include "report/background.h"

static void *write_to_memory(void *arg)
{
    struct background *background = arg;
    CLEANUP(fclosep) FILE *memory = must(open_memstream(&background->text, &background->size));
    background->write(memory, background->arg);
    return NULL;
}

void background_begin(struct background *background, void (*write)(FILE *out, const void *arg),
                      const void *arg)
{
    *background = (struct background){.write = write, .arg = arg};
    background->threaded =
        pthread_create(&background->thread, NULL, write_to_memory, background) == 0;
}

void background_append(struct background *background, FILE *out)
{
    if (!background->threaded) {
        background->write(out, background->arg);
        return;
    }
    pthread_join(background->thread, NULL);
    fwrite(background->text, 1, background->size, out);
    free(background->text);
}
