/* Finding the values that a merge turns into Inf or NaN, in a dtype of a narrow range. */
#include <math.h>

#include "base/report.h"
#include "merge/merging.h"
#include "tensor/convert.h"
#include "tensor/scan.h"

struct tally {
    const struct dtype *dtype;
    bool has_before;
    uint64_t ruined;
} SCAN_STATE;

static void tally_block(void *state, struct scan_block block)
{
    struct tally *tally = state;
    float after[SCAN_BLOCK], before[SCAN_BLOCK];
    int nonfinite = 0;
    decode_f32(tally->dtype, block.a, block.count, after);
    for (size_t i = 0; i < block.count; i++)
        nonfinite += !isfinite(after[i]);
    /* A mask, for one, has had its infinities all along. */
    if (nonfinite && tally->has_before) {
        decode_f32(tally->dtype, block.b, block.count, before);
        for (size_t i = 0; i < block.count; i++)
            nonfinite -= !isfinite(after[i]) && (isnan(before[i]) || after[i] == before[i]);
    }
    tally->ruined += (uint64_t)nonfinite;
}

static bool count_in(struct merging *merging, size_t position)
{
    const struct planned *tensor = &merging->plan.tensors.items[position];
    const struct outcome *outcome = &merging->outcomes[position];
    AUTO_BYTES struct bytes *unmerged = planned_bytes(&merging->plan, tensor);
    if (!unmerged)
        return false;
    AUTO_HELD struct bytes *held_before = bytes_hold(unmerged);
    AUTO_HELD struct bytes *held_after = bytes_hold(outcome->bytes);
    struct tensor_reader before = {tensor->spec, bytes_reader(held_before)};
    struct tensor_reader after = {&outcome->spec, bytes_reader(held_after)};
    struct tally earlier = {outcome->spec.dtype, spec_same_shape(before.spec, after.spec)};
    struct tally later = earlier;
    struct scan scan = {&after, earlier.has_before ? &before : NULL, tally_block, &earlier, &later};
    if (!scan_run(&scan))
        return false;

    struct merge_result *result = merging->result;
    uint64_t ruined = earlier.ruined + later.ruined;
    if (!ruined)
        return true;
    result->overflowed += ruined;
    const char *name = arena_strdup(&result->arena, tensor->name);
    return name && VEC_PUSH(&result->overflowed_in, name);
}

static bool needs_reading(const struct outcome *outcome)
{
    /* No weights come near the limits of BF16, or of any dtype that holds its range. */
    return outcome->may_grow && convert_can_overflow(&dtypes[DTYPE_BF16], outcome->spec.dtype);
}

bool merging_count_overflows(struct merging *merging)
{
    size_t count = merging->plan.tensors.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += needs_reading(&merging->outcomes[i]) ? bytes_size(merging->outcomes[i].bytes) : 0;
    bool ok = true;
    progress_begin("checking the range", total);
    for (size_t i = 0; ok && i < count; i++)
        ok = !needs_reading(&merging->outcomes[i]) || count_in(merging, i);
    progress_end();
    return ok;
}
