/* Listing renames, so that a renumbering takes one line: h.{6..11}.* -> h.{5..10}.* */
#pragma once

#include "format/source.h"
#include "listing/rows.h"

/*
 * As buf_rows(), for rows that each lead from a `name` of `source` to another, or to none if it is
 * removed. A `*` is used only where every tensor of the source that it matches has gone that way.
 */
void buf_moves(struct buf *out, struct row_style style, struct rows *moves,
               const struct source *source);
/* The same, where `names` has at least every name that stays. */
void buf_moves_among(struct buf *out, struct row_style style, struct rows *moves,
                     const string_list *names);
