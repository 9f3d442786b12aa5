/*
 * A whole file of another model. Its layer's file is a clone of it or a hard link to it, which
 * stfs never writes. Where neither can be had, the layer has no file, and the original is read.
 * Every read checks that the file is still what it was.
 */
#pragma once

#include "expr/expr.h"
#include "stage/staged_file.h"

extern const struct bytes_kind borrowed_kind;

/* Needs the gate. Without `may_link`, the file's number of links and its ctime stay as they are. */
MUST_CHECK struct bytes *bytes_borrow(struct layer_store *store, const struct shard *shard,
                                      bool may_link);
/* Whether it outlives the original's name. */
bool borrowed_is_kept(const struct bytes *borrowed);
/* The original that a layer reads, or NULL if it is kept or not borrowed. */
const char *borrowed_in_place(const struct layer *layer);

/* Fails with EINVAL, naming it, if a file that `bytes` borrows has changed or gone. Takes NULL. */
MUST_CHECK bool bytes_check_borrowed(const struct bytes *bytes);
