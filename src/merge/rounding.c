/*
 * Finding a merge whose change is mostly lost when it is rounded to TARGET's dtype. Samples are
 * computed again in F64, and the change that is stored is projected on the one that was meant.
 */
#include <math.h>

#include "bytes/blended.h"
#include "bytes/cast.h"
#include "bytes/leaves.h"
#include "bytes/low_rank.h"
#include "merge/merging.h"
#include "tensor/convert.h"

/* For each dtype, this many pieces of each of at most this many tensors. */
enum { TENSORS_SAMPLED = 64, PIECES = 4, PIECE = 1024 };

/* The same merge of `unmerged`, in F64. */
static struct bytes *unrounded(struct bytes *merged, const struct bytes *unmerged,
                               const struct dtype *dtype)
{
    const struct dtype *wide = &dtypes[DTYPE_F64];
    bool is_blend = merged->kind == &blended_kind;
    if (bytes_are_same(merged, unmerged) || (!is_blend && merged->kind != &low_rank_kind))
        return bytes_cast(merged, dtype, wide);
    AUTO_BYTES struct bytes *first = unrounded(merged->inputs[0], unmerged, dtype);
    return first ? (is_blend ? bytes_blended_over : bytes_low_rank_over)(merged, first, wide)
                 : NULL;
}

static bool read_piece(struct bytes *bytes, const struct dtype *dtype, uint64_t first, size_t count,
                       double *values)
{
    char raw[PIECE * sizeof(double)];
    size_t width = dtype->bits / 8;
    AUTO_HELD struct bytes *held = bytes_hold(bytes);
    if (!bytes_read(held, raw, count * width, first * width))
        return false;
    decode_f64(dtype, raw, count, values);
    return true;
}

/* The share of its change that a tensor keeps, or NAN if it has none. */
static bool measure_kept(const struct merging *merging, size_t position, double *kept)
{
    const struct outcome *outcome = &merging->outcomes[position];
    const struct dtype *dtype = outcome->spec.dtype;
    AUTO_BYTES struct bytes *unmerged =
        planned_bytes(&merging->plan, &merging->plan.tensors.items[position]);
    AUTO_BYTES struct bytes *exact = unmerged ? unrounded(outcome->bytes, unmerged, dtype) : NULL;
    if (!exact)
        return false;
    uint64_t total = spec_count(&outcome->spec), step = max_u64(div_round_up(total, PIECES), PIECE);
    double along = 0, whole = 0, before[PIECE], stored[PIECE], meant[PIECE];
    for (uint64_t first = 0; first < total; first += step) {
        size_t count = (size_t)min_u64(total - first, PIECE);
        if (!read_piece(unmerged, dtype, first, count, before) ||
            !read_piece(outcome->bytes, dtype, first, count, stored) ||
            !read_piece(exact, &dtypes[DTYPE_F64], first, count, meant))
            return false;
        for (size_t i = 0; i < count; i++) {
            double change = meant[i] - before[i];
            /* F64 has a rounding of its own. */
            if (!isfinite(stored[i] - change) || fabs(change) <= 1e-13 * fabs(before[i]))
                continue;
            along += (stored[i] - before[i]) * change;
            whole += change * change;
        }
    }
    *kept = whole > 0 ? along / whole : NAN;
    return true;
}

/* How many values of this dtype the merge computes there. */
static uint64_t merged_count(const struct merging *merging, size_t position,
                             const struct dtype *dtype)
{
    const struct spec *spec = &merging->outcomes[position].spec;
    bool counts = merging->chosen[position] && spec->dtype == dtype &&
                  spec_same_shape(spec, merging->named[position].spec);
    return counts ? spec_count(spec) : 0;
}

/* Each tensor counts by its size, so neither a norm nor one large change decides for the model. */
static bool measure_dtype(const struct merging *merging, const struct dtype *dtype, double *mean)
{
    uint64_t total = 0, passed = 0;
    double sum = 0, weights = 0;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        total += merged_count(merging, i, dtype);
    uint64_t stride = max_u64(total / TENSORS_SAMPLED, 1);
    for (size_t i = 0; total && i < merging->plan.tensors.count; i++) {
        double kept;
        passed += merged_count(merging, i, dtype);
        if (passed < stride)
            continue;
        if (!measure_kept(merging, i, &kept))
            return false;
        double weight = (double)(passed - passed % stride);
        passed %= stride;
        sum += isnan(kept) ? 0 : weight * kept;
        weights += isnan(kept) ? 0 : weight;
    }
    *mean = weights > 0 ? sum / weights : 1;
    return true;
}

bool merging_check_rounding(struct merging *merging)
{
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++) {
        double kept;
        if (dtype->id == DTYPE_F64 || !convert_is_castable(dtype))
            continue;
        if (!measure_dtype(merging, dtype, &kept))
            return false;
        const char *wider = dtype->bits == 8 ? "BF16" : dtype->bits == 16 ? "F32" : "F64";
        for (uint32_t i = 0; kept < 0.5 && i < merging->plan.tensors.count; i++)
            if (merged_count(merging, i, dtype) &&
                !merging_warn(merging, i, WARNING_VALUES,
                              "rounding to %s leaves only about %.0f%% of the merge's change; undo "
                              "the merge, cast to %s, merge again, and save it in that dtype",
                              dtype->name, 100 * fmax(kept, 0), wider))
                return false;
    }
    return true;
}
