/* What every test program shares. Each test runs in its own process, in an empty folder. */
#pragma once

#include <check.h>

#include "base/buf.h"

/* Each program defines this. */
void add_tests(TCase *tests);

/* Unlike ck_assert(), these cost nothing while they hold, which matters in a sweep. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition, ""))
#define SUCCEEDS(call) \
    ((call) ? (void)0 : fail_at(__FILE__, __LINE__, #call, last_error()->message))
_Noreturn void fail_at(const char *file, int line, const char *what, const char *why);

/* Asserts that `call` fails with a message that holds `words`. */
#define FAILS_WITH(call, words) check_failure(!(call), words, __FILE__, __LINE__)
void check_failure(bool failed, const char *words, const char *file, int line);

/* Names the case at hand in any failure from now on. */
void describe_case(const char *format, ...) PRINTF(1);

/* Whether STFS_THOROUGH is set, which asks for the sweeps that take minutes. */
bool is_thorough(void);

uint64_t random_below(uint64_t *state, uint64_t limit);
/* Never a zero byte, so that a hole cannot pass for data. */
void buf_random(struct buf *buf, size_t size, uint64_t seed);

void empty_folder(void);
void write_file(const char *path, const void *data, size_t size);
/* Follows symlinks. False if there is no such file. */
bool read_file(const char *path, struct buf *bytes);
bool same_bytes(const struct buf *a, const struct buf *b);
