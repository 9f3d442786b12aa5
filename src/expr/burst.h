/*
 * Many small reads within one range of an expression. If the range lies in a file, they go straight
 * there, and the file is opened and checked once instead of for each.
 */
#pragma once

#include "expr/borrowed.h"

struct burst {
    const struct expr *expr;
    uint64_t start;
    struct span span;
    struct staged_file *borrowed; /* if the file is one that a merge has borrowed */
};

/* The range is not empty. Unless this fails, burst_end() must follow. */
MUST_CHECK static inline bool burst_begin(struct burst *burst, const struct expr *expr,
                                          uint64_t start, uint64_t size)
{
    *burst = (struct burst){expr, start};
    if (!expr_locate(expr, start, size, &burst->span))
        return false;
    if (burst->span.size < size)
        burst->span = (struct span){size, NO_FILE};
    else if (burst->span.origin->kind == &borrowed_kind)
        burst->borrowed = burst->span.origin->staged;
    return !burst->borrowed || borrowed_open(burst->borrowed, &burst->span.file);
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
    bool is_unchanged = burst->borrowed ? borrowed_close(burst->borrowed, burst->span.file)
                                        : span_check(&burst->span);
    return is_unchanged && has_read;
}
