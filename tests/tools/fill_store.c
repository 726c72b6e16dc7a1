/* fill-store STATE_DIR: stores the JSON Lines of standard input through the hub's own writer, for
 * tests and benchmarks that need a history. The lines are as `muster export` prints them. */
#include "io/log.h"
#include "store/ingest.h"
#include "store/writer.h"

#define FLUSH_EVERY 2000

static void on_flushed(bool stored, void *arg)
{
    *(int *)arg = stored ? 1 : -1;
}

static bool flush(sd_event *loop, struct store_writer *writer)
{
    int result = 0;
    store_flush(writer, on_flushed, &result);
    while (!result)
        sd_event_run(loop, UINT64_MAX);
    if (result > 0 || !strstr(store_problem(writer) ?: "", "has taken over"))
        return result > 0;
    while (store_problem(writer) && strstr(store_problem(writer), "has taken over"))
        sd_event_run(loop, UINT64_MAX);
    return !store_problem(writer);
}

static bool append_lines(sd_event *loop, struct store_writer *writer)
{
    CLEANUP(freep) char *line = NULL;
    for (size_t size = 0, count = 1; getline(&line, &size, stdin) > 0; count++) {
        JSON_AUTO json_t *e = json_loads(line, 0, NULL);
        if (!json_get_string(e, "type"))
            return false;
        store_append(writer,
                     &(struct event){event_kind_from_name(json_get_string(e, "type")),
                                     json_get_integer(e, "at_usec", 0), json_get_string(e, "node"),
                                     json_get_string(e, "boot"), json_get_integer(e, "seq", 0),
                                     json_get_string(e, "job"),
                                     (unsigned)json_get_integer(e, "attempt", 0),
                                     json_object_get(e, "data"), json_get_string(e, "type")});
        if (count % FLUSH_EVERY == 0 && !flush(loop, writer))
            return false;
    }
    return flush(loop, writer);
}

/* A writer that ends leaves a long backlog to the next. */
static int catch_up(const char *directory, struct error *err)
{
    CLEANUP(freep) char *path = xasprintf("%s/" STORE_FILE_NAME, directory);
    CLEANUP(db_closep) struct db *db = NULL;
    int r = db_open_for_writing(path, &db, err);
    if (r < 0)
        return r;
    db_script(db, "BEGIN");
    store_project(db, USEC_PER_HOUR);
    db_script(db, "COMMIT");
    return db_check(db, err);
}

int main(int argc, char **argv)
{
    static const char settings[] = "[store]\nretention = forever\n";
    struct error err = {"a line is not an event, or was not stored"};
    CLEANUP(config_freep) struct config *config = NULL;
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    struct store_writer *writer = NULL;
    bool stored = argc == 2 && loop_new(&loop, &err) >= 0 &&
                  config_parse("built-in", settings, strlen(settings), &config, &err) >= 0 &&
                  store_writer_new(loop, config, argv[1], &writer, &err) >= 0 &&
                  append_lines(loop, writer);
    store_writer_free(writer);
    if (stored && catch_up(argv[1], &err) >= 0)
        return EXIT_SUCCESS;
    log_error("%s", err.text);
    return EXIT_FAILURE;
}
