/* One value as text, in both directions. */
#pragma once

#include "view/elements.h"

/* The columns that any value of a decodable dtype fits in. */
size_t number_width(const struct dtype *dtype);

/* Writes each value flush right in number_width() columns, with a space behind it. */
void number_format(const struct dtype *dtype, const void *elements, size_t count, char *cells);

/* The dtype in which number_parse() gives the values that are meant for `dtype`. */
const struct dtype *number_parsed_dtype(const struct dtype *dtype);

enum number_result {
    NUMBER_PARSED,
    NUMBER_OVERFLOWED,  /* parsed as Inf; only for F64, as other dtypes are rounded later */
    NUMBER_UNDERFLOWED, /* parsed as zero, likewise */
    NUMBER_MALFORMED,
    NUMBER_MISFIT,
};

/* Reads all of `text`, so that rounding the element to `dtype` is the only rounding that shows. */
enum number_result number_parse(const struct dtype *dtype, const char *text, void *element);
