/* Commits the fault that its argument names, to show that a sanitizer's report would be seen. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static char *volatile block;

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    if (strcmp(argv[1], "overflow") == 0) {
        block = calloc(1, 1);
        return block[argc];
    }
    if (strcmp(argv[1], "undefined") == 0) {
        volatile int largest = INT_MAX;
        return largest + argc;
    }
    /* Several, since a stale register may still point to the last. */
    for (int i = 0; i < 10; i++)
        block = malloc(1);
    return 0;
}
