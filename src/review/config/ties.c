/* The output head, held against the config's word on whether it is the embedding. */
#include "review/config/fit.h"

enum tying { UNSTATED, TIED, UNTIED };

static enum tying tying_of(const struct fit *fit, enum moment moment)
{
    static const char *const keys[] = {TIE_KEY, TEXT_KEY "/" TIE_KEY};
    enum tying tying = UNSTATED;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct statement *statement = statement_find(&fit->statements, keys[i]);
        /* Loaders differ on which of the two wins, so the one that was edited counts. */
        if (!statement || (tying && !statement_has_changed(statement)))
            continue;
        struct stated stated = stated_at(statement, moment);
        if (stated_starts(stated, 't') || stated_starts(stated, 'f'))
            tying = stated_starts(stated, 't') ? TIED : UNTIED;
    }
    return tying;
}

/* In doubt it has. */
static bool class_predicts_tokens(struct fit *fit)
{
    const struct statement *classes = statement_find(&fit->statements, CLASSES_KEY);
    if (!classes || !classes->after.number)
        return true;
    const char *text =
        arena_copy(&fit->statements.arena, classes->after.text.at, classes->after.text.length);
    return !text || class_has_head(text);
}

/* Some loaders then take the head, and others the embedding in its place. */
static bool check_both_stored(struct fit *fit)
{
    const struct planned *embedding = fit->embedding, *head = fit->head;
    enum tying before = tying_of(fit, BEFORE), after = tying_of(fit, AFTER);
    bool is_tied = after == TIED || (after == UNSTATED && fit->is_strict && !fit->old_head &&
                                     spec_same_shape(embedding->spec, head->spec));
    if (!is_tied || (before == after && is_untouched(embedding) && is_untouched(head)))
        return true;
    struct tensor new_embedding = planned_tensor(embedding), new_head = planned_tensor(head);
    bool same, were_same = true;
    if (!tensors_are_equal(&new_embedding, &new_head, &same))
        return false;
    if (same)
        return true;
    /* The source may have had a head of its own in spite of its config. */
    if (fit->old_embedding && fit->old_head && before != UNTIED &&
        !tensors_are_equal(fit->old_embedding, fit->old_head, &were_same))
        return false;
    return !were_same ||
           fit_warn(fit,
                    "it ties the head to %s, but %s differs from that, and some loaders would "
                    "ignore it; set tie_word_embeddings to false, or remove the head",
                    embedding->name, head->name);
}

static bool check_head_not_needed(struct fit *fit)
{
    if (tying_of(fit, AFTER) == UNSTATED && tying_of(fit, BEFORE) == TIED && fit->is_strict &&
        class_predicts_tokens(fit))
        return fit_warn(fit,
                        "tie_word_embeddings is gone, and the model has no head of its own; set it "
                        "to true again");
    if (tying_of(fit, AFTER) != UNTIED)
        return true;
    bool had_head = fit->old_head && !fit->is_rebuilt;
    if (!had_head && (tying_of(fit, BEFORE) == UNTIED || !class_predicts_tokens(fit)))
        return true;
    return fit_warn(
        fit,
        "tie_word_embeddings is false, but the model has no head of its own, which a loader would "
        "fill with random weights; set it to true, or copy %s to the head's name",
        fit->embedding->name);
}

bool fit_ties(struct fit *fit)
{
    if (!fit->statements.list.count || !fit->review->saves_files || !fit->embedding)
        return true;
    return fit->head ? check_both_stored(fit) : check_head_not_needed(fit);
}
