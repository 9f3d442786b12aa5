/* Finding the values that a merge turns into Inf or NaN, or takes as such from an input. */
#include <float.h>

#include "base/report.h"
#include "merge/merging.h"
#include "tensor/ruin.h"

static bool count_in(struct merging *merging, size_t position)
{
    const struct planned *tensor = &merging->plan.tensors.items[position];
    struct outcome *outcome = &merging->outcomes[position];
    bool is_new = merging_adds(merging, position);
    AUTO_EXPR struct expr *unmerged =
        is_new ? expr_ref(outcome->bytes) : planned_expr(&merging->plan, tensor);
    if (!unmerged)
        return false;
    AUTO_HELD struct expr *held_before = expr_hold(unmerged);
    AUTO_HELD struct expr *held_after = expr_hold(outcome->bytes);
    struct tensor_reader before = {tensor->spec, expr_reader(held_before)};
    struct tensor_reader after = {&outcome->spec, expr_reader(held_after)};
    uint64_t ruined;
    if (!count_ruined(&after, is_new ? NULL : &before, &ruined))
        return false;

    struct merge_result *result = merging->result;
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
