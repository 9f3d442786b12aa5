#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct error last;

struct error *last_error(void)
{
    return &last;
}

static void put(const char *text)
{
    size_t used = strlen(last.message);
    size_t length = strnlen(text, sizeof last.message - used - 1);
    memcpy(last.message + used, text, length);
    last.message[used + length] = '\0';
}

/* Formats aside first, because an argument may be the last message itself. */
VPRINTF(4)
static void compose(const char *before, const char *joint, const char *after, const char *format,
                    va_list args)
{
    char text[sizeof last.message];
    vsnprintf(text, sizeof text, format, args);
    last.message[0] = '\0';
    if (before) {
        put(before);
        put(joint);
    }
    put(text);
    if (after) {
        put(joint);
        put(after);
    }
}

void error_set(int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(NULL, "", NULL, format, args);
    va_end(args);
    last.code = code;
    last.blame = ERROR_UNCLASSED;
}

void error_set_errno(const char *format, ...)
{
    last.code = errno;
    last.blame = ERROR_UNCLASSED;
    va_list args;
    va_start(args, format);
    compose(NULL, ": ", strerror(last.code), format, args);
    va_end(args);
}

void error_prefix(const char *format, ...)
{
    struct error cause = last;
    va_list args;
    va_start(args, format);
    compose(NULL, ": ", cause.message, format, args);
    va_end(args);
}

void error_append(const char *format, ...)
{
    struct error cause = last;
    va_list args;
    va_start(args, format);
    compose(cause.message, "; ", NULL, format, args);
    va_end(args);
}

void error_classify(enum error_class blame)
{
    if (last.blame == ERROR_UNCLASSED)
        last.blame = blame;
}

void error_blame(enum error_class blame)
{
    if (last.code != ENOMEM && last.code != EINTR)
        error_classify(blame);
}
