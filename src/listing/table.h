/* Text in aligned columns. */
#pragma once

#include "base/buf.h"

/* Start with `alignments`, and zeros. A failure is remembered in `text`. */
struct table {
    const char *alignments; /* an l or an r for each column */
    struct buf text;        /* append a cell here, printable, and then end it */
};
void table_free(struct table *table);

/* Cells fill one row after the other. */
void table_end_cell(struct table *table);
void table_add_cell(struct table *table, const char *text);
void buf_table(struct buf *out, const struct table *table);

/* Appends a count as 1,234,567. */
void buf_grouped(struct buf *out, uint64_t count);
