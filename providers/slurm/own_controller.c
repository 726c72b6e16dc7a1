#include "providers/slurm/own_controller.h"

#include <libgen.h>
#include <limits.h>
#include <sys/mman.h>

#include "base/file.h"
#include "providers/slurm/hub/output.h"

#define CONF_LIMIT (64 << 20)

/* What follows the word at the start of the line, in any case; or NULL. */
static const char *after_word(const char *line, const char *word)
{
    line += strspn(line, " \t");
    if (strncasecmp(line, word, strlen(word)) != 0)
        return NULL;
    size_t gap = strspn(line + strlen(word), " \t=");
    return gap ? line + strlen(word) + gap : NULL;
}

char *slurm_conf_for_backup(const char *text, const char *path, const char *host)
{
    CLEANUP(freep) char *copy = xstrdup(text);
    CLEANUP(freep) char *path_copy = xstrdup(path);
    const char *directory = dirname(path_copy);
    CLEANUP(strv_done) struct strv lines = {0};
    unsigned controllers = 0, rank = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *controller = after_word(line, "SlurmctldHost"),
                   *include = after_word(line, "Include");
        controllers += controller != NULL;
        if (controller && !slurm_same_host(controller, host))
            continue;
        rank = controller ? controllers : rank;
        strv_take(&lines, include && *include != '/'
                              ? xasprintf("Include %s/%s", directory, include)
                              : xstrdup(line));
    }
    return rank > 1 ? strv_join(&lines, "\n") : NULL;
}

int slurm_conf_open_for_backup(const char *path)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    CLEANUP(freep) char *text = NULL;
    if (file_read(path, CONF_LIMIT, &text, NULL, NULL) < 0)
        return -1;
    CLEANUP(freep) char *own = slurm_conf_for_backup(text, path, host);
    int fd = own ? memfd_create("slurm.conf", MFD_CLOEXEC) : -1;
    if (fd >= 0 && file_write_fd(fd, own, strlen(own)) < 0)
        closep(&fd);
    return fd;
}
