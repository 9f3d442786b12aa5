/*
 * An overlay is a layer over a base, which may be missing if the layer needs none. It takes writes
 * until it is sealed, and is an expression like any other from then on.
 */
#pragma once

#include "expr/expr.h"
#include "stage/staged_file.h"

extern const struct bytes_kind overlay_kind;

/* An overlay that starts as `base`, or with NULL as an empty file. Needs the gate. */
MUST_CHECK struct bytes *overlay_new(struct layer_store *store, struct bytes *base);
MUST_CHECK struct bytes *overlay_of_layer(struct layer *layer, struct bytes *base);

static inline struct bytes *overlay_base(const struct bytes *overlay)
{
    return overlay->input_count ? overlay->inputs[0] : NULL;
}

/* overlay_write.c: the overlay is held. A placed one needs the gate. */
enum write_outcome {
    WRITE_DONE,
    WRITE_FAILED,
    WRITE_SEALED, /* nothing was changed, so make the change to a new overlay */
};
/* A failure may leave a part written: try again, or call layer_distrust(). */
enum write_outcome overlay_write(struct bytes *overlay, const void *data, size_t size,
                                 uint64_t offset);
enum write_outcome overlay_truncate(struct bytes *overlay, uint64_t size);
/* Reserves disk space, so that later writes to the range cannot run out of it. */
enum write_outcome overlay_allocate(struct bytes *overlay, uint64_t offset, uint64_t size);

/* overlay_tidy.c: each gives the same bytes as its argument, and needs the gate. */
/* Without the bases that the layer hides. The layer is the same, and can still take writes. */
MUST_CHECK struct bytes *overlay_without_hidden(struct bytes *overlay);
/* If layers have piled up on `bytes`, with the upper ones copied into a single, synced one. */
MUST_CHECK struct bytes *overlay_squash(struct layer_store *store, struct bytes *bytes);
/* As one synced layer that depends on nothing else. */
MUST_CHECK struct bytes *overlay_flatten(struct layer_store *store, struct bytes *bytes);
/* A new overlay, on those bytes squashed if need be. `base` may be NULL. */
MUST_CHECK struct bytes *overlay_on_pile(struct layer_store *store, struct bytes *base);
/* What lies below the layers on top that have not been written to. It is no new reference. */
struct bytes *overlay_skip_unwritten(struct bytes *bytes);
