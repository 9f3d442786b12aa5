/*
 * Many small reads within one range of an expression. If the range lies in a file, they go straight
 * there, and the file is checked once at the end instead of after each.
 */
#pragma once

#include "expr/source_file.h"

struct burst {
    const struct expr *expr;
    uint64_t start;
    struct span span;
};

/* The range is not empty. */
MUST_CHECK static inline bool burst_begin(struct burst *burst, const struct expr *expr,
                                          uint64_t start, uint64_t size)
{
    *burst = (struct burst){expr, start};
    if (!expr_locate(expr, start, size, &burst->span))
        return false;
    if (burst->span.size < size)
        burst->span = (struct span){size, NO_FILE};
    return true;
}

/* The offset counts from the start of the expression. */
MUST_CHECK static inline bool burst_read(const struct burst *burst, void *data, size_t size,
                                         uint64_t offset)
{
    assert(offset >= burst->start && offset - burst->start + size <= burst->span.size);
    if (burst->span.file.fd < 0)
        return expr_read(burst->expr, data, size, offset);
    return file_read(burst->span.file, data, size, burst->span.offset + offset - burst->start);
}

/* `has_read` says whether all reads worked. A change of the file explains one that did not. */
MUST_CHECK static inline bool burst_end(const struct burst *burst, bool has_read)
{
    return span_check(&burst->span) && has_read;
}
