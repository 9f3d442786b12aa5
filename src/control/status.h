/* A plan's changes and problems, for people and for scripts. */
#pragma once

#include "commit/plan.h"

void buf_status_text(struct buf *out, const struct plan *plan);
void buf_status_json(struct buf *out, const struct plan *plan);

/* Appends ", " unless a list has just been opened. */
void buf_json_separator(struct buf *out);
/* Appends ["a", "b"]. */
void buf_json_list(struct buf *out, const string_list *list);
/* Appends a line of a listing: the label in a column of its own, then the text made printable. */
void buf_row(struct buf *out, const char *label, const char *first, const char *joint,
             const char *second);
