#include "providers/slurm/own_controller.h"

#include <sys/mman.h>

#include "base/file.h"
#include "providers/slurm/conf_file.h"

bool slurm_same_host(const char *listed, const char *host)
{
    CLEANUP(freep) char *names = xstrndup(listed, strcspn(listed, "( \t\r"));
    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        if (text_same_host(name, host))
            return true;
    return false;
}

int slurm_conf_for_backup(const char *path, const char *host, char **ret, struct error *err)
{
    CLEANUP(strv_done) struct strv lines = {0};
    CLEANUP(strv_done) struct strv controllers = {0};
    int r = slurm_conf_read(path, &lines, err);
    if (r < 0)
        return r;
    slurm_lines_values(&lines, "SlurmctldHost", &controllers);
    static const char *const other_keys[] = {"SlurmctldHost", "SlurmctldAddr", "ControlMachine",
                                             "ControlAddr"};
    for (size_t i = 0; i < ARRAY_LEN(other_keys); i++)
        free(slurm_take_last(&lines, other_keys[i]));

    /* The keys of old releases, which Slurm still reads. */
    CLEANUP(freep) char *name = slurm_take_last(&lines, "BackupController");
    CLEANUP(freep) char *address = slurm_take_last(&lines, "BackupAddr");
    if (name && !controllers.count) {
        strv_add(&controllers, "");
        strv_take(&controllers, xasprintf("%s(%s)", name, address ?: name));
    }

    size_t rank = 0;
    while (rank < controllers.count && !slurm_same_host(controllers.items[rank], host))
        rank++;
    if (rank > 0 && rank < controllers.count)
        strv_take(&lines, xasprintf("SlurmctldHost=%s\n", controllers.items[rank]));
    else
        strv_done(&lines);
    *ret = strv_join(&lines, "\n");
    return 0;
}

int slurm_conf_in_memory(const char *text)
{
    int fd = memfd_create("slurm.conf", MFD_CLOEXEC);
    if (fd >= 0 && file_write_fd(fd, text, strlen(text)) < 0)
        closep(&fd);
    return fd;
}
