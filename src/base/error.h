/*
 * A function that can fail returns false or NULL and leaves the cause here, per thread, as libc
 * does with errno: a code for the kernel, and a sentence for the user.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

struct error {
    int code;
    char message[2048];
};

/* This thread's last failure. Copy it around cleanup that could fail in its turn. */
struct error *last_error(void);

void error_set(int code, const char *format, ...) PRINTF(2);
void error_set_errno(const char *format, ...) PRINTF(1);
void error_prefix(const char *format, ...) PRINTF(1);
void error_append(const char *format, ...) PRINTF(1);

/* Macros, so that the compiler sees that `return FAIL(...)` returns false. */
#define FAIL(code, ...) (error_set(code, __VA_ARGS__), false)
/* Appends ": " and the text of errno. */
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)
/* For a code that says it all, such as ENOENT from a lookup. */
#define FAIL_CODE(code) (error_set(code, "%s", strerror(code)), false)
/* Puts "CONTEXT: " in front of the last failure. */
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), false)
/* Puts "; ADVICE" behind the last failure. */
#define FAIL_HINT(...) (error_append(__VA_ARGS__), false)
