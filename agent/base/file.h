/* Whole small files. These block, so a loop uses them only at start or on a local disk. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The contents end with an added NUL. More than limit bytes is -EFBIG. ret_size may be NULL. */
int file_read(const char *path, size_t limit, char **ret, size_t *ret_size, struct error *err);
int file_read_fd(int fd, size_t limit, char **ret, size_t *ret_size);

int file_write_fd(int fd, const void *data, size_t size);

/* Replaces the file in one step, and returns once that would survive a power cut. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct error *err);

/* Like mkdir -p; mode applies to the last directory, if it is new. */
int file_make_directory(const char *path, mode_t mode, struct error *err);
