#include "edit/cast_harm.h"

#include "edit/kept_change.h"
#include "expr/merged.h"
#include "expr/recoded.h"

#define HARM(what) \
    "the cast to %s " what "; take the cast back, and choose a wider dtype or use --except"

static uint64_t merged_count(const void *context, size_t position)
{
    const struct cast_harm *harm = context;
    const struct planned *tensor = &harm->plan->tensors.items[position];
    bool is_chosen = !harm->chosen || harm->chosen[position];
    return is_chosen && tensor->spec && expr_unmerged(tensor->bytes) ? spec_count(tensor->spec) : 0;
}

/* Those of a block type are decoded again. */
static struct typed_bytes cast_values(struct expr *bytes, const struct dtype *from,
                                      const struct dtype *to)
{
    const struct dtype *shown = dtype_has_blocks(to) ? &dtypes[DTYPE_F32] : to;
    AUTO_EXPR struct expr *cast = expr_cast_any(bytes, from, to);
    return (struct typed_bytes){cast ? expr_recoded(cast, to, shown, NULL) : NULL, shown};
}

/* Weights from the narrow dtype lie on its grid, and a small change rounds back to them. */
static bool measure(const void *context, size_t position, double *kept)
{
    const struct cast_harm *harm = context;
    const struct planned *tensor = &harm->plan->tensors.items[position];
    const struct dtype *from = tensor->spec->dtype;
    struct expr *unmerged = tensor->bytes;
    while (expr_unmerged(unmerged))
        unmerged = expr_unmerged(unmerged);
    struct value_change meant = {{unmerged, from}, {tensor->bytes, from}};
    struct value_change stored = {cast_values(unmerged, from, harm->to),
                                  cast_values(tensor->bytes, from, harm->to)};
    AUTO_EXPR struct expr *before = stored.before.bytes, *after = stored.after.bytes;
    return before && after && kept_of_tensor(meant, stored, kept);
}

bool cast_harm_measure(struct cast_harm *harm)
{
    return kept_of_model(
        (struct changed_tensors){harm->plan->tensors.count, merged_count, measure, harm},
        &harm->kept);
}

bool cast_harm_note(const struct cast_harm *harm, size_t position, const struct losses *losses,
                    const char **notes)
{
    struct arena *arena = &harm->plan->arena;
    const char *to = harm->to->name;
    if (losses_leave_range(losses)) {
        const char *message = arena_printf(arena, HARM("turned values into Inf or NaN"), to);
        if (!message || !notes_add_nonfinite(notes, message, arena))
            return false;
    }
    bool is_emptied = losses_empty_tensor(losses);
    if (!is_emptied && !(harm->kept < LEAST_KEPT && merged_count(harm, position)))
        return true;
    const char *what = is_emptied ? "its values to zero" : "a merge's change away";
    const char *message = arena_printf(arena, HARM("rounded most of %s"), to, what);
    return message && notes_add(notes, WARNING_VALUES, message, arena);
}
