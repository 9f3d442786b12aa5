#include "edit/quantise_harm.h"

#include <math.h>

#include "base/report.h"
#include "edit/kept_change.h"
#include "expr/cast.h"
#include "expr/merged.h"

/* No scheme comes near this error unless it has rounded most of a tensor to zero. */
#define RUINOUS_ERROR 0.5

static bool is_merged(const struct expr *values)
{
    while (values->kind == &cast_kind)
        values = values->inputs[0];
    return expr_unmerged(values);
}

/* The same edits without the merges. */
static struct expr *unmerged(struct expr *values)
{
    while (expr_unmerged(values))
        values = expr_unmerged(values);
    if (!is_merged(values))
        return expr_ref(values);
    AUTO_EXPR struct expr *input = unmerged(values->inputs[0]);
    return input ? expr_cast_over(values, input) : NULL;
}

static uint64_t merged_count(const void *context, size_t position)
{
    const struct tensor *tensor = ((const struct picks *)context)->weights.items[position].tensor;
    return is_merged(tensor->expr) ? spec_count(&tensor->spec) : 0;
}

/* Weights that came from such a scheme lie on its grid, and a small change rounds back to them. */
static bool measure(const void *context, size_t position, double *kept)
{
    const struct picked *weight = &((const struct picks *)context)->weights.items[position];
    const struct dtype *dtype = weight->tensor->spec.dtype;
    struct expr *merged = weight->tensor->expr;
    AUTO_EXPR struct expr *plain = unmerged(merged);
    AUTO_EXPR struct expr *before = plain ? quantise_round(weight, plain) : NULL;
    AUTO_EXPR struct expr *after = before ? quantise_round(weight, merged) : NULL;
    struct value_change meant = {{plain, dtype}, {merged, dtype}};
    struct value_change stored = {{before, dtype}, {after, dtype}};
    return after && kept_of_tensor(meant, stored, kept);
}

/* A weight that could be quantised has no NaN or Inf any more. */
static bool drop_nonfinite(const char **notes, struct arena *arena)
{
    const char *rest = *notes;
    struct note note;
    for (*notes = NULL; notes_next(&rest, &note);) {
        const char *message = arena_copy(arena, note.message, note.length);
        if (!message || (!note.is_of_nonfinite && !notes_add(notes, note.kind, message, arena)))
            return false;
    }
    return true;
}

bool quantise_harm_note(struct recoding *recoding, const struct picks *picks, const char *scheme)
{
    struct arena *arena = &recoding->arena;
    double kept;
    if (!kept_of_model((struct changed_tensors){picks->weights.count, merged_count, measure, picks},
                       &kept))
        return false;
    const char *lost =
        arena_printf(arena,
                     "quantising to %s leaves only about %.0f%% of the merge's "
                     "change; undo that, and save the model dense or in another scheme",
                     scheme, 100 * fmax(kept, 0));
    const char *ruined =
        arena_printf(arena,
                     "quantising to %s rounded most of its values away; undo that, "
                     "and choose another scheme or use --except",
                     scheme);
    bool has_told = false;
    for (size_t i = 0; lost && ruined && i < picks->weights.count; i++) {
        const struct picked *weight = &picks->weights.items[i];
        const char **notes = &recoding->notes[weight->tensor->offset], *harm = NULL;
        if (weight->error > RUINOUS_ERROR)
            harm = ruined;
        else if (kept < LEAST_KEPT && merged_count(picks, i))
            harm = lost;
        if (!drop_nonfinite(notes, arena) ||
            (harm && !notes_add(notes, WARNING_VALUES, harm, arena)))
            return false;
        if (harm && !has_told)
            notice("warning: \"%s\": %s", weight->tensor->name, harm);
        has_told |= harm != NULL;
    }
    return lost && ruined;
}
