/* Saving a reviewed model as a new file or folder, which appears whole or not at all. */
#pragma once

#include "review/review.h"
#include "swap/swap.h"

/* Fails with EEXIST if something has its name, or other edits are bound for it. */
MUST_CHECK bool new_output_check_free(struct setup own, const char *output);

/* What is done last thing before the output gets its name. All zeros is nothing. */
struct last_step {
    bool (*take)(void *context);
    void *context;
};

/*
 * Writes the layout under a hidden name, syncs it, reads it back, and renames it to `swap->anchor`,
 * which the caller has locked. A failure is undone, unless `swap->switched` is set.
 */
MUST_CHECK bool new_output_save(struct review *review, struct swap *swap, struct last_step last);
/* The end of that, for an output that the caller has written, or has failed to write. */
MUST_CHECK bool new_output_finish(struct swap *swap, bool is_ready);

/* These serve a commit over the source too. The first gives the notices of a review that passed. */
MUST_CHECK bool announce_saving(struct review *review);
/* Adds to the last error that nothing has become of `target`. Returns false. */
bool fail_as_unsaved(const char *target);
