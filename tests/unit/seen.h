/* A scheduler's nodes and jobs as lines of text, so that a test compares a whole listing. */
#pragma once

#include "api/scheduler.h"

/* arg is a struct strv. */
scheduler_node_fn see_node;
scheduler_job_fn see_job;

/* Compares the lines, joined by newlines, and empties the list. */
void assert_seen(struct strv *lines, const char *expected);
