#include "base/buffer.h"

bool buffer_try_add(struct buffer *buffer, const void *data, size_t size)
{
    if (buffer->size + size >= buffer->capacity) {
        size_t capacity = 2 * buffer->size + size + 1;
        char *grown = realloc(buffer->data, capacity);
        if (!grown)
            return false;
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return true;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (!buffer_try_add(buffer, data, size))
        must(NULL);
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}

void buffer_done(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
