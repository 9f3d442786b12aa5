#include "merge/replacing.h"

#include "expr/cast.h"
#include "expr/merged.h"
#include "format/source_tensor.h"
#include "tensor/measure.h"

/* The source's tensor below the casts and merges, or NULL if other edits lie between. */
static const struct tensor *find_root(const struct plan *plan, const struct planned *tensor,
                                      bool *is_merged)
{
    const struct expr *bytes = tensor->bytes;
    *is_merged = false;
    if (!bytes)
        return tensor->unedited;
    for (;;) {
        const struct expr *unmerged = expr_unmerged(bytes);
        *is_merged |= unmerged != NULL;
        if (!unmerged && bytes->kind != &cast_kind)
            return expr_as_tensor(bytes, plan->source);
        bytes = unmerged ? unmerged : bytes->inputs[0];
    }
}

bool replacing_judge(struct merging *merging, const struct adapter *adapter,
                     const struct patch *patch, bool *is_base)
{
    bool is_merged;
    const struct planned *tensor = &merging->plan.tensors.items[patch->position];
    const struct tensor *own = find_root(&merging->plan, tensor, &is_merged);
    const struct tensor *copy = patch->parts[PART_WHOLE];
    *is_base = false;
    if (patch->is_shared && own && spec_same_shape(&own->spec, &copy->spec) &&
        spec_same_shape(tensor->spec, &copy->spec)) {
        struct tensor_reader a = tensor_reader(own), b = tensor_reader(copy);
        struct distance distance;
        if (!measure_distance(&a, &b, &distance))
            return false;
        *is_base = distance.identical || (!distance.nonfinite && distance.max_abs == 0);
    }
    if (*is_base || !is_merged || *merging->recipe->weights != 1)
        return true;
    return merging_warn(merging, patch->position, WARNING_ADAPTER,
                        "the adapter replaces this tensor whole, which drops an earlier merge's "
                        "change of it; merge this adapter first");
}
