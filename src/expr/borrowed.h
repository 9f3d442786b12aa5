/*
 * A whole file of another model. Its staged file's file is a clone of it or a hard link to it,
 * which stfs never writes. Where neither can be had, the staged file has no file, and the original
 * is read. Every read checks that the file is still what it was.
 */
#pragma once

#include "expr/source_file.h"

struct staged_store;

extern const struct expr_kind borrowed_kind;

/* Needs the gate. Without `may_link`, the file's number of links and its ctime stay as they are. */
MUST_CHECK struct expr *expr_borrow(struct staged_store *store, const struct source_file *original,
                                    bool may_link);
/* Whether it outlives the original's name. */
bool borrowed_is_kept(const struct expr *borrowed);
/* The original that a staged file reads, or NULL if it is kept or not borrowed. */
const char *borrowed_in_place(const struct staged_file *staged);

/* Around reads of a held one. Closing checks the file, so a change during a read is caught too. */
MUST_CHECK bool borrowed_open(struct staged_file *staged, struct file *file);
MUST_CHECK bool borrowed_close(const struct staged_file *staged, struct file file);

/* Fails with EINVAL, naming it, if a file that `expr` borrows has changed or gone. Takes NULL. */
MUST_CHECK bool expr_check_borrowed(const struct expr *expr);
