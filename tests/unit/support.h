/* What unit tests share. */
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "config/config.h"
#include "io/loop.h"

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

/* A repeatable sequence from a seed, for property tests. */
uint64_t test_random(uint64_t *state);

/* A configuration named test.conf, which must parse. */
struct config *test_config(const char *text);

/* A new directory, for CLEANUP(test_directory_remove). */
char *test_directory(void);
void test_directory_remove(char **path);

/* Runs the loop until *condition; the test fails after 30 s. */
void test_run_until(sd_event *loop, const bool *condition);
