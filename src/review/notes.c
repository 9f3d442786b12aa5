/* The warnings that tensors keep from the edits that set them. */
#include "expr/formula.h"
#include "expr/overlay.h"
#include "expr/weave.h"
#include "review/rules.h"
#include "tensor/measure.h"

/* Only a write, a slice or a formula can have mended it, so a cast or a merge is not read again. */
static bool may_be_mended(const struct expr *bytes)
{
    for (; bytes; bytes = bytes->input_count ? bytes->inputs[0] : NULL)
        if (bytes->kind == &overlay_kind || bytes->kind == &weave_kind ||
            bytes->kind == &formula_kind)
            return true;
    return false;
}

static bool find_nonfinite(const struct planned *tensor, bool *has_any)
{
    struct stats stats;
    *has_any = true;
    if (!tensor->spec || !may_be_mended(tensor->bytes) || !measure_check_dtype(tensor->spec->dtype))
        return true;
    AUTO_HELD struct expr *held = expr_hold(tensor->bytes);
    if (!measure_stats(&(struct tensor_reader){tensor->spec, expr_reader(held)}, &stats))
        return false;
    *has_any = stats.nan || stats.inf;
    return true;
}

static bool review_tensor(struct plan *plan, const struct planned *tensor)
{
    bool is_read = false, has_nonfinite = true;
    struct note note;
    for (const char *notes = tensor->notes; notes_next(&notes, &note);) {
        if (note.is_of_nonfinite && !is_read && !find_nonfinite(tensor, &has_nonfinite))
            return false;
        is_read |= note.is_of_nonfinite;
        if (note.is_of_nonfinite && !has_nonfinite)
            continue;
        if (!plan_warn(plan, note.kind, tensor->path, "%.*s", (int)note.length, note.message))
            return false;
    }
    return true;
}

bool review_notes(struct review *review)
{
    VEC_EACH (tensor, &review->plan.tensors)
        if (!review_tensor(&review->plan, tensor))
            return false;
    return true;
}
