/*
 * Finding a merge whose change is mostly lost when it is rounded to TARGET's dtype. Samples are
 * computed again in F64, which gives the change that was meant.
 */
#include <math.h>

#include "edit/kept_change.h"
#include "expr/cast.h"
#include "expr/merged.h"
#include "merge/merging.h"
#include "tensor/convert.h"

/* The same merge of `unmerged`, in F64. */
static struct expr *unrounded(struct expr *merged, const struct expr *unmerged,
                              const struct dtype *dtype)
{
    const struct dtype *wide = &dtypes[DTYPE_F64];
    bool is_blend = merged->kind == &blended_kind;
    if (expr_is_same(merged, unmerged) || !expr_is_merged(merged))
        return expr_cast(merged, dtype, wide);
    AUTO_EXPR struct expr *first = unrounded(merged->inputs[0], unmerged, dtype);
    return first ? (is_blend ? expr_blended_over : expr_low_rank_over)(merged, first, wide) : NULL;
}

/* The tensors of one dtype. */
struct rounding {
    const struct merging *merging;
    const struct dtype *dtype;
};

static uint64_t merged_count(const void *context, size_t position)
{
    const struct rounding *rounding = context;
    const struct merging *merging = rounding->merging;
    const struct spec *spec = &merging->outcomes[position].spec;
    bool counts = merging->chosen[position] && !merging_adds(merging, position) &&
                  spec->dtype == rounding->dtype &&
                  spec_same_shape(spec, merging->named[position].spec);
    return counts ? spec_count(spec) : 0;
}

static bool measure(const void *context, size_t position, double *kept)
{
    const struct rounding *rounding = context;
    const struct merging *merging = rounding->merging;
    const struct dtype *dtype = rounding->dtype;
    struct expr *part = merging->outcomes[position].part;
    struct expr *merged = part ? part : merging->outcomes[position].bytes;
    AUTO_EXPR struct expr *unmerged =
        part ? expr_ref(part->inputs[0])
             : planned_expr(&merging->plan, &merging->plan.tensors.items[position]);
    AUTO_EXPR struct expr *exact = unmerged ? unrounded(merged, unmerged, dtype) : NULL;
    struct value_change meant = {{unmerged, dtype}, {exact, &dtypes[DTYPE_F64]}};
    struct value_change stored = {{unmerged, dtype}, {merged, dtype}};
    return exact && kept_of_tensor(meant, stored, kept);
}

bool merging_check_rounding(struct merging *merging)
{
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++) {
        struct rounding rounding = {merging, dtype};
        double kept;
        if (dtype->id == DTYPE_F64 || !convert_is_castable(dtype))
            continue;
        if (!kept_of_model((struct changed_tensors){merging->plan.tensors.count, merged_count,
                                                    measure, &rounding},
                           &kept))
            return false;
        const char *wider = dtype->bits == 8 ? "BF16" : dtype->bits == 16 ? "F32" : "F64";
        for (uint32_t i = 0; kept < LEAST_KEPT && i < merging->plan.tensors.count; i++)
            if (merged_count(&rounding, i) &&
                !merging_warn(merging, i, WARNING_VALUES,
                              "rounding to %s leaves only about %.0f%% of the merge's change; undo "
                              "the merge, cast to %s, merge again, and save it in that dtype",
                              dtype->name, 100 * fmax(kept, 0), wider))
                return false;
    }
    return true;
}
