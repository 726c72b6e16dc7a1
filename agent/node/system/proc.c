#include "node/system/proc.h"

#include "base/file.h"
#include "base/text.h"

#define BIRTH_FIELD 19 /* in /proc/PID/stat, counted from the state */

int64_t process_birth(pid_t pid)
{
    CLEANUP(freep) char *path = xasprintf("/proc/%d/stat", (int)pid);
    CLEANUP(freep) char *text = NULL;
    if (pid <= 0 || file_read(path, 4096, &text, NULL, NULL) < 0 || !strrchr(text, ')'))
        return 0;
    char *rest = text_trim(strrchr(text, ')') + 1);
    if (*rest == 'Z')
        return 0;
    for (int i = 0; i < BIRTH_FIELD; i++)
        strsep(&rest, " ");
    uint64_t ticks;
    return rest && text_to_u64(strsep(&rest, " "), &ticks) ? (int64_t)ticks + 1 : 0;
}
