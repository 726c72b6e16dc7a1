#include "api/inquiry.h"

#define OUTPUT_LIMIT (128 << 20)

struct inquiry *inquiry_new(struct inquirer *inquirer, scheduler_done_fn *done, void *arg)
{
    struct inquiry *inquiry = NEW(struct inquiry);
    *inquiry = (struct inquiry){.inquirer = inquirer, .done = done, .arg = arg};
    LIST_INSERT_HEAD(&inquirer->open, inquiry, link);
    return inquiry;
}

static void inquiry_free(struct inquiry *inquiry)
{
    LIST_REMOVE(inquiry, link);
    child_cancel(inquiry->child);
    strv_done(&inquiry->ids);
    json_decref(inquiry->kept);
    free(inquiry);
}

int inquiry_check(const struct child_result *result, struct error *err)
{
    return result->failure ? error_set(err, -EIO, "%s", result->failure) : 0;
}

static void on_finished(const struct child_result *result, void *arg)
{
    struct inquiry *inquiry = arg;
    inquiry->child = NULL;
    struct error err;
    int r = inquiry->step ? inquiry->step(inquiry, result, &err) : inquiry_check(result, &err);
    if (inquiry->child)
        return;
    scheduler_done_fn *done = inquiry->done;
    void *done_arg = inquiry->arg;
    inquiry_free(inquiry);
    done(r < 0 ? err.text : NULL, done_arg);
}

static struct child_spec make_spec(const struct inquirer *inquirer, const char *const *words,
                                   const struct strv *more, struct strv *argv)
{
    const char *directory = inquirer->bin_dir;
    strv_take(argv, directory ? xasprintf("%s/%s", directory, *words) : xstrdup(*words));
    while (*++words)
        strv_add(argv, *words);
    for (size_t i = 0; more && i < more->count; i++)
        strv_add(argv, more->items[i]);
    return (struct child_spec){
        .argv = strv_items(argv),
        .env = strv_items(&inquirer->environment),
        .timeout_usec = inquirer->timeout_usec,
        .output_limit = OUTPUT_LIMIT,
    };
}

void inquiry_run(struct inquiry *inquiry, const char *const *words, const struct strv *more,
                 inquiry_step_fn *step)
{
    CLEANUP(strv_done) struct strv argv = {0};
    const struct child_spec spec = make_spec(inquiry->inquirer, words, more, &argv);
    inquiry->step = step;
    inquiry->child = child_start(inquiry->inquirer->loop, &spec, on_finished, inquiry);
}

int inquirer_ask(const struct inquirer *inquirer, const char *const *words, char **ret,
                 struct error *err)
{
    CLEANUP(strv_done) struct strv argv = {0};
    const struct child_spec spec = make_spec(inquirer, words, NULL, &argv);
    return child_run(&spec, ret, err);
}

void inquirer_done(struct inquirer *inquirer)
{
    for (struct inquiry *at = LIST_FIRST(&inquirer->open), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        inquiry_free(at);
    }
    strv_done(&inquirer->environment);
}
