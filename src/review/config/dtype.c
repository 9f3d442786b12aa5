/* A config's dtype that the edits have left to no tensor, as discarding a cast's can. */
#include "edit/config_follow.h"
#include "review/config/fit.h"

/* A bit for each dtype that a config can name. */
typedef unsigned dtype_set;

static dtype_set set_of(const struct dtype *dtype)
{
    return dtype && config_dtype_name(dtype) ? 1U << dtype->id : 0;
}

static const struct dtype *stated_dtype(const struct fit *fit, enum moment moment)
{
    const struct dtype *dtype = NULL;
    for (size_t i = 0; !dtype && i < DTYPE_KEYS; i++)
        dtype = config_dtype_of(
            stated_at(statement_find(&fit->statements, dtype_keys[i]), moment).text);
    return dtype;
}

bool fit_dtype(struct fit *fit)
{
    struct plan *plan = fit->plan;
    const struct dtype *was = stated_dtype(fit, BEFORE), *now = stated_dtype(fit, AFTER);
    if (!was || !now || !fit->review->saves_files || !config_is_its_own(&fit->review->companions))
        return true;
    dtype_set before = 0, after = 0;
    VEC_EACH (tensor, &plan->source->model.tensors)
        if (starts_with(tensor->name, fit->prefix))
            before |= set_of(tensor->spec.dtype);
    VEC_EACH (tensor, &plan->tensors)
        if (tensor->spec && starts_with(tensor->name, fit->prefix))
            after |= set_of(tensor->spec->dtype);
    if (!after || !(before & set_of(was)) || (after & set_of(now)))
        return true;
    const char *fact = arena_printf(
        &plan->arena,
        "it says %s, which no tensor is, so a loader may convert them; change one of them",
        config_dtype_name(now));
    if (!fact)
        return false;
    /* A loader that widens the values loses none. */
    bool widens =
        now->id == DTYPE_F64 || (now->id == DTYPE_F32 && !(after & set_of(&dtypes[DTYPE_F64])));
    return widens ? plan_notice(plan, "%s: %s", fit->shown_as, fact) : fit_warn(fit, "%s", fact);
}
