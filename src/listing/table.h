/* Text in aligned columns. */
#pragma once

#include "base/buf.h"

/*
 * `text` is lines of printable cells, with a tab between two. `alignments` has an l or an r for
 * each column. A failure of `text` is passed on.
 */
void buf_table(struct buf *out, const struct buf *text, const char *alignments);

/* For a table that has a line of headings, and names in its first column. */
struct table_fit {
    const char *alignments;
    size_t width;      /* of the terminal, or 0 for any */
    const char *spare; /* the columns that may go, in that order, each as a digit */
};

/*
 * As buf_table(), if that fits. Else like names are indented below the start that they share, and
 * spare columns go as far as need be. No name or number is ever cut.
 */
void buf_fitted_table(struct buf *out, const struct buf *text, struct table_fit fit);
/* Whether that would keep every column. */
bool table_fits(const struct buf *text, struct table_fit fit);

/* Appends a count as 1,234,567. */
void buf_grouped(struct buf *out, uint64_t count);
/* Appends it as 1.2M. */
void buf_rounded_count(struct buf *out, uint64_t count);
