/* The plugin's connection to the hub. Nothing here blocks, and any fault just closes it. */
#pragma once

#include "base/buffer.h"

struct link {
    int fd; /* -1 while there is none */
    char in[4096];
    size_t in_size;
    struct buffer out;
};

/* Returns whether it is now open. */
bool link_open(struct link *link);
void link_close(struct link *link);

/* Queues text; does nothing on a closed link. */
void link_send(struct link *link, const char *text);
void link_flush(struct link *link);

/* Calls each for every whole line that has come. Returns whether anything came. */
bool link_receive(struct link *link, void (*each)(const char *line));
