/*
 * An overlay is a staged file over a base, which may be missing if the staged file needs none. It
 * takes writes until it is sealed, and is an expression like any other from then on.
 */
#pragma once

#include "expr/expr.h"
#include "stage/staged_file.h"

extern const struct expr_kind overlay_kind;

/* An overlay that starts as `base`, or with NULL as an empty file. Needs the gate. */
MUST_CHECK struct expr *overlay_new(struct staged_store *store, struct expr *base);
MUST_CHECK struct expr *overlay_of_staged(struct staged_file *staged, struct expr *base);

static inline struct expr *overlay_base(const struct expr *overlay)
{
    return overlay->input_count ? overlay->inputs[0] : NULL;
}

/* overlay_write.c: the overlay is held. A placed one needs the gate. */
enum write_outcome {
    WRITE_DONE,
    WRITE_FAILED,
    WRITE_SEALED, /* nothing was changed, so make the change to a new overlay */
};
/* A failure may leave a part written: try again, or call staged_distrust(). */
enum write_outcome overlay_write(struct expr *overlay, const void *data, size_t size,
                                 uint64_t offset);
enum write_outcome overlay_truncate(struct expr *overlay, uint64_t size);
/* Reserves disk space, so that later writes to the range cannot run out of it. */
enum write_outcome overlay_allocate(struct expr *overlay, uint64_t offset, uint64_t size);

/* overlay_tidy.c: each gives the same bytes as its argument, and needs the gate. */
/* Without the bases that its staged file hides. That file is the same, and still takes writes. */
MUST_CHECK struct expr *overlay_without_hidden(struct expr *overlay);
/* If staged files have piled up on `expr`, with the upper ones copied into a single, synced one. */
MUST_CHECK struct expr *overlay_squash(struct staged_store *store, struct expr *expr);
/* As one synced staged file that depends on nothing else. */
MUST_CHECK struct expr *overlay_flatten(struct staged_store *store, struct expr *expr);
/* A new overlay, on those bytes squashed if need be. `base` may be NULL. */
MUST_CHECK struct expr *overlay_on_pile(struct staged_store *store, struct expr *base);
/* What lies below the staged files on top that have not been written to. It is no new reference. */
struct expr *overlay_skip_unwritten(struct expr *expr);
