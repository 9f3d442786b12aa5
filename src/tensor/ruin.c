#include "tensor/ruin.h"

#include <float.h>
#include <math.h>

#include "tensor/convert.h"
#include "tensor/element.h"
#include "tensor/float_format.h"
#include "tensor/lanes.h"
#include "tensor/scan.h"

typedef uint64_t words __attribute__((vector_size(sizeof(lanes)), aligned(1), may_alias));

static bool bytes_are_finite(const struct dtype *dtype, const uint8_t *codes, size_t count)
{
    const float *table = float_format_table(dtype);
    bool are_finite = true;
    for (size_t i = 0; i < count; i++)
        are_finite &= isfinite(table[codes[i]]) != 0;
    return are_finite;
}

LANES_LOOP uint64_t find_carries(const words *data, size_t count, uint64_t signs, uint64_t gaps)
{
    words carries = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        carries |= (data[i] & ~signs) + gaps;
    return carries[0] | carries[1] | carries[2] | carries[3];
}

LANES_WIDE uint64_t find_carries_wide(const words *data, size_t count, uint64_t signs,
                                      uint64_t gaps)
{
    return find_carries(data, count, signs, gaps);
}

/* Adding `gap` to a magnitude carries into the place of its sign if it is not finite. */
bool floats_are_finite(const struct dtype *dtype, const void *data, size_t count)
{
    if (dtype->bits == 8)
        return bytes_are_finite(dtype, data, count);
    uint64_t sign = (uint64_t)1 << (dtype->bits - 1);
    uint64_t gap = dtype->id == DTYPE_F64 ? (uint64_t)1 << (DBL_MANT_DIG - 1)
                                          : sign - float_formats[dtype->id].overflow;
    uint64_t in_each = UINT64_MAX / (2 * sign - 1), signs = sign * in_each, gaps = gap * in_each;
    size_t width = dtype_width(dtype), whole = count * width / sizeof(words);
    uint64_t carries = vectors_are_wide() ? find_carries_wide(data, whole, signs, gaps)
                                          : find_carries(data, whole, signs, gaps);
    for (size_t i = whole * sizeof(words) / width; i < count; i++)
        carries |= (element_load(data, dtype->bits, i) & ~sign) + gap;
    return !(carries & signs);
}

double floats_largest(const struct dtype *dtype)
{
    const struct float_format *format = &float_formats[dtype->id];
    return dtype->id == DTYPE_F64 ? DBL_MAX : float_format_decode(format, format->largest);
}

struct tally {
    const struct dtype *after, *before;
    uint64_t ruined;
};

static void tally_block(void *state, struct scan_block block)
{
    struct tally *tally = state;
    double after[SCAN_BLOCK], before[SCAN_BLOCK];
    if (floats_are_finite(tally->after, block.a, block.count))
        return;
    decode_f64(tally->after, block.a, block.count, after);
    if (tally->before)
        decode_f64(tally->before, block.b, block.count, before);
    for (size_t i = 0; i < block.count; i++)
        tally->ruined += value_is_ruined(after[i], tally->before ? before[i] : 0);
}

static void merge_tallies(void *state, const void *later)
{
    ((struct tally *)state)->ruined += ((const struct tally *)later)->ruined;
}

bool count_ruined(const struct tensor_reader *after, const struct tensor_reader *before,
                  uint64_t *count)
{
    if (before &&
        !(convert_is_castable(before->spec->dtype) && spec_same_shape(before->spec, after->spec)))
        before = NULL;
    struct tally tally = {after->spec->dtype, before ? before->spec->dtype : NULL};
    struct scan scan = {after,      before,        tally_block, &tally,
                        SCAN_PARTS, merge_tallies, sizeof tally};
    bool ok = scan_run(&scan);
    *count = tally.ruined;
    return ok;
}
