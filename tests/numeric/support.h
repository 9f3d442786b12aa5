/* What the numeric tests share: tensors in memory, seeded numbers, and main(). */
#pragma once

#include <check.h>

#include "tensor/stream.h"

/* Each test program defines this. */
void add_tests(TCase *tests);

/* The same sequence in every run. */
uint64_t random_bits(void);
/* From -1 to 1. */
double random_signed(void);

/* Zeroed, and freed after the test. */
void *test_alloc(size_t size);

/* These keep `data` and `shape`. A read outside the data fails. */
struct tensor_reader tensor_of(enum dtype_id id, void *data, const uint64_t *shape, size_t rank);
struct tensor_reader vector_of(enum dtype_id id, void *data, uint64_t count);
#define VECTOR(id, type, ...) \
    vector_of(id, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type))

/* `values` rounded to a floating-point dtype. They are updated to what it holds. */
struct tensor_reader rounded_vector(enum dtype_id id, double *values, size_t count);

/* Makes reads that cover this byte fail with EIO and "bad byte OFFSET". */
void break_byte(const struct tensor_reader *tensor, uint64_t offset);

/* Within `tolerance` of `expected`, relatively. */
#define ASSERT_CLOSE(actual, expected, tolerance)                                           \
    ck_assert_msg(is_close(actual, expected, tolerance), "%s is %.17g, not %.17g", #actual, \
                  (double)(actual), (double)(expected))
bool is_close(long double actual, long double expected, double tolerance);
