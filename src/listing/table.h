/* Text in aligned columns. */
#pragma once

#include "base/buf.h"

/*
 * `text` is lines of printable cells, with a tab between two. `alignments` has an l or an r for
 * each column. A failure of `text` is passed on.
 */
void buf_table(struct buf *out, const struct buf *text, const char *alignments);

/* Appends a count as 1,234,567. */
void buf_grouped(struct buf *out, uint64_t count);
