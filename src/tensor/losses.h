/* What a conversion between floating-point dtypes does to values beyond rounding them. */
#pragma once

#include "tensor/stream.h"

struct losses {
    uint64_t overflowed;  /* finite values that were out of range */
    uint64_t underflowed; /* values that became zero, or the smallest value where there is none */
    uint64_t infinities;  /* that became NaN, in a dtype without Inf */
    uint64_t nonzero;     /* all values but zeros that were examined, lost or not */
};

static inline uint64_t losses_total(const struct losses *losses)
{
    return losses->overflowed + losses->underflowed + losses->infinities;
}

/* Nearly every narrowing loses a few of the smallest values, which does no harm. */
static inline bool losses_empty_tensor(const struct losses *losses)
{
    return losses->underflowed > losses->nonzero / 2;
}

static inline bool losses_leave_range(const struct losses *losses)
{
    return losses->overflowed || losses->infinities;
}

void losses_add(struct losses *sum, const struct losses *part);

/* Whether `to` loses any value that `from` can hold. */
bool losses_are_possible(const struct dtype *from, const struct dtype *to);

/* As convert_floats(), but it adds to `losses`. */
void convert_counting_losses(const struct dtype *from, const void *data, const struct dtype *to,
                             void *converted, size_t count, struct losses *losses);

/* Adds the values that a block type refuses, as overflowed, and those of blocks that are too tiny.
 */
void losses_of_blocks(const struct dtype *to, const float *values, size_t count,
                      struct losses *losses);

/* Counts the tensor's bytes as progress, but reads them only if a loss is possible. */
MUST_CHECK bool losses_of_cast(const struct tensor_reader *tensor, const struct dtype *to,
                               struct losses *losses);

/* Appends a clause such as "3 values overflowed to Inf and 1 value underflowed to zero". */
void buf_losses(struct buf *out, const struct losses *losses, const struct dtype *to);
