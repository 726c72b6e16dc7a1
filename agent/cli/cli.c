#include "cli/cli.h"

#include <stdarg.h>

#include "cli/providers.h"
#include "io/log.h"

int cli_usage_error(const char *command, const char *format, ...)
{
    if (format) {
        char text[512];
        va_list args;
        va_start(args, format);
        vsnprintf(text, sizeof text, format, args);
        va_end(args);
        log_error("%s", text);
    }
    fprintf(stderr, "Try 'muster %s%s--help'.\n", command, *command ? " " : "");
    return EXIT_USAGE;
}

int cli_fail(const struct error *err, int exit_code)
{
    log_error("%s", err->text);
    return exit_code;
}

int cli_load_config(const char *path, struct config **ret, struct error *err)
{
    int r = config_load(config_choose_file(path), ret, err);
    return r < 0 ? r : config_check(*ret, all_headings(), err);
}

int cli_load_config_tolerant(const char *path, struct config **ret, struct error *err)
{
    int r = config_load(config_choose_file(path), ret, err);
    if (r >= 0 && config_check(*ret, all_headings(), err) < 0)
        log_warning("%s", err->text);
    return r;
}
