/* Bytes that grow at the end. Zeroed, a buffer is empty; otherwise a NUL follows its data. */
#pragma once

#include "base/base.h"

struct buffer {
    char *data;
    size_t size, capacity;
};

void buffer_add(struct buffer *buffer, const void *data, size_t size);
/* For the plugin: false, with the buffer as it was, if there is no memory. */
bool buffer_try_add(struct buffer *buffer, const void *data, size_t size);

/* Removes that many bytes from the start. */
void buffer_drop(struct buffer *buffer, size_t size);

void buffer_done(struct buffer *buffer);
