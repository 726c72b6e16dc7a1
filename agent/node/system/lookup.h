/* Resolves the host of a URL in a fork. libcurl's own resolver would do, but at a timeout it waits
 * for its thread, and a name server that does not answer would then stop the loop. */
#pragma once

#include "io/child.h"

/* url is http://HOST:PORT. */
bool lookup_needed(const char *url);

/* The child's output is the value for http_request.resolve. url must last. */
struct child *lookup_start(sd_event *loop, const char *url, child_done_fn *done, void *arg);

/* For a fork: a query that is lost while the network comes up then costs 1 s, and not 5 s. */
void lookup_be_brisk(void);
