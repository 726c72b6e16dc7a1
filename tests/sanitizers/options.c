/* Linked into the programs of make test-sanitized. Slurm and systemd start them with environments
 * of their own, so the options cannot come from there. */

#ifndef REPORTS
#define REPORTS "."
#endif
#define COMMON "log_path='" REPORTS "/report':log_exe_name=1"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return COMMON ":detect_leaks=1:handle_abort=1:detect_stack_use_after_return=1";
}

const char *__ubsan_default_options(void)
{
    return COMMON ":print_stacktrace=1";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
