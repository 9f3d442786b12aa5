/*
 * A function that can fail returns false or NULL and leaves the cause here, per thread, as libc
 * does with errno: a code for the kernel, a class for the exit status, and a sentence for the user.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

/* What is to blame. Only the code that knows says so, and a new failure has no class. */
enum error_class {
    ERROR_UNCLASSED,
    ERROR_REQUEST, /* the command line is wrong, or asks for what does not fit the model */
    ERROR_SOURCE,  /* an input cannot be read as a model */
    ERROR_IN_USE,  /* another process has the model */
};

struct error {
    int code;
    enum error_class blame;
    char message[2048];
};

/* This thread's last failure. Copy it around cleanup that could fail in its turn. */
struct error *last_error(void);

void error_set(int code, const char *format, ...) PRINTF(2);
void error_set_errno(const char *format, ...) PRINTF(1);
void error_prefix(const char *format, ...) PRINTF(1);
void error_append(const char *format, ...) PRINTF(1);
/* The first class stays, since it was given nearest to the cause. */
void error_classify(enum error_class blame);
/* The same, but a lack of memory and an interrupt are nobody's fault. */
void error_blame(enum error_class blame);

/* Macros, so that the compiler sees that `return FAIL(...)` returns false. */
#define FAIL(code, ...) (error_set(code, __VA_ARGS__), false)
/* For a function that returns a pointer. */
#define FAIL_NULL(code, ...) (error_set(code, __VA_ARGS__), NULL)
/* For a command line that is wrong, or that does not fit the model. */
#define REFUSE(...) (error_set(EINVAL, __VA_ARGS__), FAIL_AS(ERROR_REQUEST))
/* Gives the last failure a class. */
#define FAIL_AS(blame) (error_blame(blame), false)
/* Appends ": " and the text of errno. */
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)
/* For a code that says it all, such as ENOENT from a lookup. */
#define FAIL_CODE(code) (error_set(code, "%s", strerror(code)), false)
/* Puts "CONTEXT: " in front of the last failure. */
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), false)
/* Puts "; ADVICE" behind the last failure. */
#define FAIL_HINT(...) (error_append(__VA_ARGS__), false)
