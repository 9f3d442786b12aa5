/* Listing renames, so that a renumbering takes one line: h.{6..11}.* -> h.{5..10}.* */
#pragma once

#include "listing/rows.h"
#include "model/model.h"

/*
 * As buf_rows(), for rows that each lead from a `name` of `model` to another, or to none if it is
 * removed. A `*` is used only where every tensor of the model that it matches has gone that way.
 */
void buf_moves(struct buf *out, struct row_style style, struct rows *moves,
               const struct model *model);
/* The same, where `names` has at least every name that stays. */
void buf_moves_among(struct buf *out, struct row_style style, struct rows *moves,
                     const string_list *names);
