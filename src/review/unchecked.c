/*
 * Inf and NaN in the tensors that were too large to read when they were staged. A commit reads them
 * anyway, so it watches what it writes, and looks closer only where it saw any.
 */
#include "base/report.h"
#include "expr/watched.h"
#include "review/hold.h"
#include "review/rules.h"
#include "tensor/convert.h"
#include "tensor/ruin.h"

#define GLANCE (1024 * MIB)

static bool is_unchecked(const struct planned *tensor)
{
    return tensor->bytes && convert_is_castable(tensor->spec->dtype) &&
           notes_are_unchecked(tensor->notes);
}

static bool check_tensor(struct plan *plan, const struct planned *tensor)
{
    AUTO_HELD struct expr *held = expr_hold(tensor->bytes);
    struct tensor_reader after = {tensor->spec, expr_reader(held)}, before;
    uint64_t ruined;
    if (tensor->was)
        before = tensor_reader(tensor->was);
    if (!count_ruined(&after, tensor->was ? &before : NULL, &ruined))
        return false;
    return !ruined || plan_warn(plan, WARNING_VALUES, tensor->path,
                                "a formula or another model gave it Inf or NaN; undo that step, or "
                                "mend the values, as `stfs calc` can with nan_to_num(x)");
}

static bool watch_tensor(struct planned *tensor)
{
    struct expr *watched = expr_watched(tensor->bytes, tensor->spec->dtype);
    if (!watched)
        return false;
    expr_unref(tensor->bytes);
    tensor->bytes = watched;
    return true;
}

static bool check_within(struct plan *plan, uint64_t room)
{
    size_t skipped = 0;
    VEC_EACH (tensor, &plan->tensors) {
        if (!is_unchecked(tensor))
            continue;
        if (tensor->size > room) {
            skipped++;
            continue;
        }
        room -= tensor->size;
        if (!check_tensor(plan, tensor))
            return false;
    }
    if (skipped)
        notice("%zu tensor%s will be checked for Inf and NaN only by the commit", skipped,
               plural(skipped));
    return true;
}

bool review_unchecked(struct review *review)
{
    struct plan *plan = &review->plan;
    enum value_check check = review->to.value_check;
    uint64_t total = 0;
    VEC_EACH (tensor, &plan->tensors) {
        if (!is_unchecked(tensor))
            continue;
        /* One that is as deep as can be is read twice instead. */
        if (check != CHECK_AS_WRITTEN)
            total += tensor->size;
        else if (tensor->bytes->depth < EXPR_MAX_DEPTH ? !watch_tensor(tensor)
                                                       : !check_tensor(plan, tensor))
            return false;
    }
    if (!total)
        return true;
    uint64_t room = check == CHECK_SOME ? min_u64(total, GLANCE) : total;
    progress_begin("checking the range", room);
    bool ok = check_within(plan, room);
    progress_end();
    return ok;
}

bool review_written(struct review *review)
{
    struct plan *plan = &review->plan;
    size_t known = plan->warnings.count;
    VEC_EACH (tensor, &plan->tensors)
        if (watched_saw_nonfinite(tensor->bytes) && !check_tensor(plan, tensor))
            return false;
    return plan->warnings.count == known || hold_for_warnings(plan, review->to.accepted);
}
