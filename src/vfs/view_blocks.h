/* Views of values show a tensor of ggml's blocks as F32, and what is written is encoded again. */
#pragma once

#include "expr/part.h"
#include "vfs/inputs.h"
#include "workspace/intake.h"

static inline bool view_decodes(const struct view_format *format, const struct spec *spec)
{
    return spec && dtype_has_blocks(spec->dtype) && !str_eq(format->folder, bin_view.folder);
}

/* A new reference to the tensor's bytes, in the dtype in which the format shows them. */
MUST_CHECK struct expr *view_bytes(const struct view_format *format, struct expr *bytes,
                                   const struct spec *spec);

/* A tensor of blocks, and the F32 values that it is to have. */
struct reencoding {
    const struct spec *spec;
    struct expr *before; /* its blocks so far; NULL if its shape changes */
    struct expr *values; /* held */
    struct losses *losses;
};

/*
 * Leaves the new blocks in `result`. A block whose values are as before keeps its bytes, and only
 * those in `slice` are looked at. Fails with EINVAL for a value that the dtype cannot hold.
 */
MUST_CHECK bool reencode(struct workspace *ws, struct reencoding job, const struct slice *slice,
                         struct intake *result);
