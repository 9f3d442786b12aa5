/* Values of the source that must not reach a new model as stfs reads them. */
#include "format/torch/checksums.h"
#include "quant/range.h"
#include "review/lineage.h"
#include "review/rules.h"

bool review_dequantised(struct review *review)
{
    struct plan *plan = &review->plan;
    const struct source *source = plan->source;
    AUTO_LINEAGES struct lineages lineages = {0};
    if (!source->is_dequantised)
        return true;
    if (source->misreading &&
        !plan_warn(plan, WARNING_SCALES, source->path,
                   "an earlier stfs staged these edits, and the weights show as it read them, "
                   "which may be wrong (%s); copy what you wrote out of the mount, run `stfs "
                   "discard`, and make the edits again",
                   source->misreading))
        return false;
    if (!lineages_trace(&lineages, plan))
        return false;
    VEC_EACH (tensor, &source->model.tensors) {
        bool overflows;
        if (!tensor->recipe || tensor->spec.dtype->id != DTYPE_F16 ||
            !lineages.is_used[source_position(source, tensor)])
            continue;
        if (!range_is_passed(tensor->expr, &overflows))
            return false;
        if (overflows && !plan_warn(plan, WARNING_VALUES, source->path,
                                    "\"%.300s\" has values beyond the range of F16, which become "
                                    "Inf; open the model with -o dequantize=BF16",
                                    tensor->name))
            return false;
    }
    return true;
}

bool review_checksums(struct review *review)
{
    const struct source *source = review->plan.source;
    CLEANUP(checksums_free) struct checksums checksums = {0};
    AUTO_LINEAGES struct lineages lineages = {0};
    if (!source->container->has_checksums || source->is_verified)
        return true;
    if (!lineages_trace(&lineages, &review->plan) ||
        !checksums_verify_tensors(&checksums, source, lineages.is_used))
        return false;
    return !checksums.failed ||
           FAIL(EINVAL, "%s; download it again, or remove or overwrite what is damaged%s",
                checksums.mismatches.items[0],
                checksums.failed > 1 ? ", which `stfs check --values` lists" : "");
}
