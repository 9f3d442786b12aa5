/* Finding the values that a merge turns into Inf or NaN, or takes as such from an input. */
#include <float.h>
#include <math.h>

#include "base/report.h"
#include "merge/merging.h"
#include "tensor/convert.h"
#include "tensor/scan.h"

struct tally {
    const struct dtype *dtype;
    bool has_before;
    uint64_t ruined;
};

static int count_nonfinite(const struct dtype *dtype, struct scan_block block)
{
    float values[SCAN_BLOCK];
    int count = 0;
    decode_f32(dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count; i++)
        count += !isfinite(values[i]);
    return count;
}

static void tally_block(void *state, struct scan_block block)
{
    struct tally *tally = state;
    double after[SCAN_BLOCK], before[SCAN_BLOCK];
    if (tally->dtype->id != DTYPE_F64 && !count_nonfinite(tally->dtype, block))
        return;
    decode_f64(tally->dtype, block.a, block.count, after);
    if (tally->has_before)
        decode_f64(tally->dtype, block.b, block.count, before);
    for (size_t i = 0; i < block.count; i++) {
        /* A mask, for one, has had its infinities all along. */
        bool was_so = tally->has_before && (isnan(before[i]) || after[i] == before[i]);
        tally->ruined += !isfinite(after[i]) && !was_so;
    }
}

static void merge_tallies(void *state, const void *later)
{
    ((struct tally *)state)->ruined += ((const struct tally *)later)->ruined;
}

static bool count_in(struct merging *merging, size_t position)
{
    const struct planned *tensor = &merging->plan.tensors.items[position];
    struct outcome *outcome = &merging->outcomes[position];
    AUTO_EXPR struct expr *unmerged = planned_expr(&merging->plan, tensor);
    if (!unmerged)
        return false;
    AUTO_HELD struct expr *held_before = expr_hold(unmerged);
    AUTO_HELD struct expr *held_after = expr_hold(outcome->bytes);
    struct tensor_reader before = {tensor->spec, expr_reader(held_before)};
    struct tensor_reader after = {&outcome->spec, expr_reader(held_after)};
    struct tally tally = {outcome->spec.dtype, spec_same_shape(before.spec, after.spec)};
    struct scan scan = {&after,
                        tally.has_before ? &before : NULL,
                        tally_block,
                        &tally,
                        .most_parts = SCAN_PARTS,
                        .merge = merge_tallies,
                        .state_size = sizeof tally};
    if (!scan_run(&scan))
        return false;

    struct merge_result *result = merging->result;
    uint64_t ruined = tally.ruined;
    if (!ruined)
        return true;
    result->overflowed += ruined;
    const char *name = arena_strdup(&result->arena, tensor->name);
    return name && VEC_PUSH(&result->overflowed_in, name) &&
           notes_add_nonfinite(
               &outcome->notes,
               "the merge gave it Inf or NaN; undo the merge, and mend the input that has "
               "those, or cast to a wider dtype first",
               &merging->arena);
}

bool merging_fits(double magnitude, const struct dtype *dtype)
{
    enum { LARGEST_F16 = 65504 };
    if (dtype->bits < 16)
        return false;
    return magnitude < (dtype->id == DTYPE_F16 ? LARGEST_F16 : FLT_MAX / 2);
}

bool merging_count_overflows(struct merging *merging)
{
    size_t count = merging->plan.tensors.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += merging->outcomes[i].may_be_ruined ? expr_size(merging->outcomes[i].bytes) : 0;
    bool ok = true;
    progress_begin("checking the range", total);
    for (size_t i = 0; ok && i < count; i++)
        ok = !merging->outcomes[i].may_be_ruined || count_in(merging, i);
    progress_end();
    return ok;
}
