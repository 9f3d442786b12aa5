/* What a cast of many tensors does to their values, and the words for it. */
#pragma once

#include "model/quantised.h"
#include "tensor/losses.h"

/* Tensors of which the same can be said. Only the first is named, so that reports stay short. */
struct tensor_group {
    size_t count;
    char first[256];
};

/* Start with `to` and zeros. It owns no memory. */
struct cast_report {
    const struct dtype *to;
    size_t cast, left_alone;
    size_t unfit; /* left alone too, since a GGUF needs them as they are */
    struct losses losses;
    struct tensor_group nonfinite; /* they gain an Inf or a NaN */
    struct tensor_group emptied;   /* most of their nonzero values underflow */
    struct tensor_group weights, scales;
};

/* Reads one tensor that is to be cast, as losses_of_cast() does, and counts it. */
MUST_CHECK bool cast_report_add(struct cast_report *report, const struct named_spec *tensor,
                                struct byte_reader bytes, struct losses *losses);

enum cast_outcome { CAST_STAGED, CAST_ONLY_TRIED, CAST_WRITTEN };

/* Appends the lines that say what was done, and what becomes of the values. */
void buf_cast_report(struct buf *out, const struct cast_report *report, enum cast_outcome outcome);
/* Gives a notice of the quantised weights and scales, whose meaning the cast may have changed. */
void cast_report_warn(const struct cast_report *report, enum cast_outcome outcome);
