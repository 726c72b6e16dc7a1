#include <fcntl.h>
#include <ftw.h>
#include <limits.h>

#include "base/file.h"
#include "fuzz.h"

void fuzz_fail(const char *condition, const char *file, int line)
{
    printf("%s:%d: broken promise: %s\n", file, line, condition);
    fflush(stdout);
    abort();
}

bool fuzz_one(const uint8_t *data, size_t size)
{
    if (!size || !fuzz_parsers[0].parse)
        return false;
    size_t count = 0;
    const struct fuzz_parser *parser = NULL;
    for (; fuzz_parsers[count].parse; count++)
        if (fuzz_parsers[count].letter == (char)data[0])
            parser = &fuzz_parsers[count];
    CLEANUP(freep) char *text = memcpy(xcalloc(size, 1), data + 1, size - 1);
    return (parser ?: &fuzz_parsers[data[0] % count])->parse(text, size - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one(data, size);
    return 0;
}

static char directory[PATH_MAX];

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *place)
{
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_directory(void)
{
    if (*directory)
        return directory;
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
    snprintf(directory, sizeof directory, "%s/muster-fuzz-XXXXXX", parent);
    FUZZ_CHECK(mkdtemp(directory) && atexit(remove_directory) == 0);
    return directory;
}

const char *fuzz_file(const char *name, const char *text, size_t size)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", fuzz_directory(), name);
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FUZZ_CHECK(fd >= 0 && file_write_fd(fd, text, size) >= 0);
    return path;
}
