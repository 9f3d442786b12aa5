#include "tensor/losses.h"

#include <float.h>
#include <math.h>

#include "base/report.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"
#include "tensor/float_format.h"
#include "tensor/scan.h"
#include "tensor/vector.h"

static bool has_infinity(const struct dtype *dtype)
{
    const struct float_format *format = &float_formats[dtype->id];
    return dtype->id == DTYPE_F64 || isinf(float_format_decode(format, format->overflow));
}

/* E8M0 has neither a zero nor negative values. */
static bool is_positive_only(const struct dtype *dtype)
{
    return dtype->id == DTYPE_F8_E8M0;
}

static double smallest_positive(const struct dtype *dtype)
{
    if (dtype->id == DTYPE_F64)
        return DBL_TRUE_MIN;
    return float_format_decode(&float_formats[dtype->id], is_positive_only(dtype) ? 0 : 1);
}

/* The largest magnitude that underflows. It is a tie, which goes to zero as the even side. */
static double underflow_limit(const struct dtype *dtype)
{
    return smallest_positive(dtype) / 2;
}

/* Of those that a float holds too. */
static float largest_finite(const struct dtype *dtype)
{
    const struct float_format *format = &float_formats[dtype->id];
    return dtype->id == DTYPE_F64 ? FLT_MAX : (float)float_format_decode(format, format->largest);
}

/* F4 has no NaN either, so those who write it refuse Inf beforehand. */
static bool loses_infinity(const struct dtype *from, const struct dtype *to)
{
    return has_infinity(from) && !has_infinity(to);
}

void losses_add(struct losses *sum, const struct losses *part)
{
    sum->overflowed += part->overflowed;
    sum->underflowed += part->underflowed;
    sum->infinities += part->infinities;
    sum->nonzero += part->nonzero;
}

bool losses_are_possible(const struct dtype *from, const struct dtype *to)
{
    if (convert_can_overflow(from, to) || loses_infinity(from, to))
        return true;
    return smallest_positive(from) <= underflow_limit(to);
}

static struct extremes count_extremes(const struct dtype *from, const uint8_t *data, size_t count,
                                      const struct dtype *to)
{
    struct extremes found = {0};
    double limit = underflow_limit(to);
    float largest = largest_finite(to);
    /* A negative value is out of the range of such a dtype, however small it is. */
    bool negatives_underflow = !is_positive_only(to);
    size_t done = 0;
    if (negatives_underflow)
        done = inner_loops()->count_extremes(from, data, count, (float)limit, largest, &found);
    while (done < count) {
        double values[SCAN_BLOCK];
        size_t step = (size_t)min_u64(SCAN_BLOCK, count - done);
        decode_f64(from, data + dtype_size(from, done), step, values);
        for (size_t i = 0; i < step; i++) {
            double size = negatives_underflow ? fabs(values[i]) : values[i];
            found.zeros += size == 0;
            found.tiny += size > 0 && size <= limit;
            found.infinite += isinf(size) != 0;
            found.large += !(size <= largest) || !negatives_underflow;
        }
        done += step;
    }
    return found;
}

/* Leaves overflow to the caller, and says whether there can be any. */
static bool count_other_losses(const struct dtype *from, const void *data, const struct dtype *to,
                               size_t count, struct losses *losses)
{
    struct extremes found = count_extremes(from, data, count, to);
    losses->underflowed += found.tiny;
    losses->nonzero += count - found.zeros;
    if (loses_infinity(from, to))
        losses->infinities += found.infinite;
    return found.large;
}

void convert_counting_losses(const struct dtype *from, const void *data, const struct dtype *to,
                             void *converted, size_t count, struct losses *losses)
{
    count_other_losses(from, data, to, count, losses);
    losses->overflowed += convert_floats(from, data, to, converted, count);
}

void losses_of_blocks(const struct dtype *to, const float *values, size_t count,
                      struct losses *losses)
{
    for (const float *block = values; block < values + count; block += to->block) {
        /* An F16 scale or offset holds the usual values for sure, so only the others need a try. */
        float least = blocks_least_peak(to), sure = 60000;
        unsigned nonzero = 0, large = 0, doubtful = 0;
        for (const float *run = block; run < block + to->block; run += 32) {
            for (size_t i = 0; i < 32; i++) {
                nonzero += run[i] != 0;
                large += fabsf(run[i]) >= least;
                doubtful += !(fabsf(run[i]) < sure);
            }
        }
        uint8_t bytes[2 * LARGEST_BLOCK];
        losses->nonzero += nonzero;
        if (doubtful && !blocks_encode(to, block, to->block, bytes))
            losses->overflowed += doubtful;
        else if (!large)
            losses->underflowed += nonzero;
    }
}

struct tally {
    const struct dtype *from, *to;
    struct losses losses;
};

static void tally_block(void *state, struct scan_block block)
{
    struct tally *tally = state;
    double converted[SCAN_BLOCK];
    float values[SCAN_BLOCK];
    const struct dtype *from = tally->from, *f32 = &dtypes[DTYPE_F32];
    if (dtype_has_blocks(from))
        blocks_decode(from, block.a, block.count, values);
    else if (dtype_has_blocks(tally->to))
        convert_floats(from, block.a, f32, values, block.count);

    if (dtype_has_blocks(tally->to))
        losses_of_blocks(tally->to, values, block.count, &tally->losses);
    else if (dtype_has_blocks(from))
        convert_counting_losses(f32, values, tally->to, converted, block.count, &tally->losses);
    else if (count_other_losses(from, block.a, tally->to, block.count, &tally->losses))
        tally->losses.overflowed +=
            convert_floats(from, block.a, tally->to, converted, block.count);
}

static void merge_tallies(void *state, const void *later)
{
    losses_add(&((struct tally *)state)->losses, &((const struct tally *)later)->losses);
}

bool losses_of_cast(const struct tensor_reader *tensor, const struct dtype *to,
                    struct losses *losses)
{
    *losses = (struct losses){0};
    const struct dtype *from = tensor->spec->dtype;
    if (!dtype_has_blocks(to) &&
        !losses_are_possible(dtype_has_blocks(from) ? &dtypes[DTYPE_F32] : from, to))
        return progress_add(tensor->bytes.size);
    struct tally tally = {from, to};
    if (!scan_run(&(struct scan){tensor, NULL, tally_block, &tally, SCAN_PARTS, merge_tallies,
                                 sizeof tally}))
        return false;
    *losses = tally.losses;
    return true;
}

static const char *overflow_outcome(const struct dtype *to)
{
    if (has_infinity(to))
        return "overflowed to Inf";
    if (to->id == DTYPE_F4)
        return "overflowed and stopped at 6 or -6";
    return is_positive_only(to) ? "fell out of range and became NaN" : "overflowed to NaN";
}

void buf_losses(struct buf *out, const struct losses *losses, const struct dtype *to)
{
    const struct {
        uint64_t count;
        const char *outcome;
    } kinds[] = {
        {losses->overflowed, overflow_outcome(to)},
        {losses->underflowed,
         is_positive_only(to) ? "underflowed and stopped at 2^-127" : "underflowed to zero"},
        {losses->infinities, "went from Inf to NaN"},
    };
    const char *joint = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!kinds[i].count)
            continue;
        buf_printf(out, "%s%" PRIu64 " value%s %s", joint, kinds[i].count, plural(kinds[i].count),
                   kinds[i].outcome);
        joint = " and ";
    }
}
