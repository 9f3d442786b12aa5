/*
 * Inf and NaN in the tensors that were too large to read when they were staged. A commit reads them
 * anyway, so it watches what it writes, and looks closer only where it saw any.
 */
#include "base/report.h"
#include "expr/elements.h"
#include "expr/formula.h"
#include "expr/overlay.h"
#include "expr/watched.h"
#include "review/hold.h"
#include "review/rules.h"
#include "tensor/convert.h"
#include "tensor/ruin.h"

#define GLANCE (1024 * MIB)
#define WIDE (&dtypes[DTYPE_F64])
enum { BLOCK = 2048 };

static bool is_unchecked(const struct planned *tensor)
{
    return tensor->bytes && convert_is_castable(tensor->spec->dtype) &&
           notes_are_unchecked(tensor->notes);
}

/* What a write or a formula changed, or NULL. */
static const struct expr *find_former(const struct expr *bytes)
{
    const struct expr *former =
        bytes->kind == &overlay_kind ? overlay_base(bytes) : expr_formula_subject(bytes);
    return former && expr_size(former) == expr_size(bytes) ? former : NULL;
}

/* Follows each ruined value back through the edits, and forgives it where the user wrote it. */
static bool blame_block(const struct expr *bytes, const struct dtype *dtype, double *ruined,
                        uint64_t first, size_t count, bool *is_to_blame)
{
    double before[BLOCK];
    for (const struct expr *former; (former = find_former(bytes)); bytes = former) {
        if (!read_converted(former, dtype, WIDE, before, first, count))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (isfinite(ruined[i]))
                continue;
            bool is_same = ruined[i] == before[i] || (isnan(ruined[i]) && isnan(before[i]));
            if (bytes->kind == &overlay_kind)
                ruined[i] = is_same ? ruined[i] : 0;
            else if (value_is_ruined(ruined[i], before[i]))
                *is_to_blame = true;
            else
                ruined[i] = before[i];
        }
    }
    *is_to_blame |= !floats_are_finite(WIDE, ruined, count);
    return true;
}

/* `was` is the source's tensor, if that has the same shape. */
static bool blame(const struct expr *bytes, const struct dtype *dtype, const struct tensor *was,
                  bool *is_to_blame)
{
    uint64_t total = expr_size(bytes) / dtype_width(dtype);
    AUTO_EXPR struct expr *original = was ? tensor_expr(was) : NULL;
    AUTO_HELD struct expr *held = expr_hold(original);
    double now[BLOCK], before[BLOCK] = {0};
    if (was && !held)
        return false;
    for (uint64_t first = 0; !*is_to_blame && first < total; first += BLOCK) {
        size_t count = bytes_within(total, first, BLOCK);
        if (!work_check_wanted() || !read_converted(bytes, dtype, WIDE, now, first, count))
            return false;
        if (floats_are_finite(WIDE, now, count))
            continue;
        if (was && !read_converted(held, was->spec.dtype, WIDE, before, first, count))
            return false;
        for (size_t i = 0; i < count; i++)
            now[i] = value_is_ruined(now[i], before[i]) ? now[i] : 0;
        if (!blame_block(bytes, dtype, now, first, count, is_to_blame))
            return false;
    }
    return true;
}

static bool check_tensor(struct plan *plan, const struct planned *tensor, struct expr *bytes)
{
    AUTO_HELD struct expr *held = expr_hold(bytes);
    const struct tensor *was = tensor->was;
    uint64_t nonfinite;
    bool is_to_blame = false;
    if (was && !(convert_is_castable(was->spec.dtype) && spec_same_shape(&was->spec, tensor->spec)))
        was = NULL;
    if (!count_ruined(&(struct tensor_reader){tensor->spec, expr_reader(held)}, NULL, &nonfinite) ||
        (nonfinite && !blame(held, tensor->spec->dtype, was, &is_to_blame)))
        return false;
    return !is_to_blame ||
           plan_warn(plan, WARNING_VALUES, tensor->path,
                     "a formula or another model gave it Inf or NaN; undo that step, or mend the "
                     "values, as `stfs calc` can with nan_to_num(x)");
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
        if (!check_tensor(plan, tensor, tensor->bytes))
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
                                                       : !check_tensor(plan, tensor, tensor->bytes))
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
        if (watched_saw_nonfinite(tensor->bytes) &&
            !check_tensor(plan, tensor, tensor->bytes->inputs[0]))
            return false;
    return plan->warnings.count == known || hold_for_warnings(plan, review->to.accepted);
}
