/* The output head, held against the config's word on whether it is the embedding. */
#include "review/config/fit.h"
#include "tensor/measure.h"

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

static bool compare(struct tensor_reader a, struct tensor_reader b, bool *same)
{
    struct distance distance;
    *same = spec_same_shape(a.spec, b.spec) && spec_same_dtype(a.spec, b.spec);
    if (!*same)
        return true;
    if (!measure_distance(&a, &b, &distance))
        return false;
    *same = distance.identical;
    return true;
}

static bool compare_planned(const struct plan *plan, const struct planned *a,
                            const struct planned *b, bool *same)
{
    AUTO_EXPR struct expr *bytes_a = planned_expr(plan, a);
    AUTO_EXPR struct expr *bytes_b = planned_expr(plan, b);
    AUTO_HELD struct expr *held_a = expr_hold(bytes_a);
    AUTO_HELD struct expr *held_b = expr_hold(bytes_b);
    return held_a && held_b &&
           compare((struct tensor_reader){a->spec, expr_reader(held_a)},
                   (struct tensor_reader){b->spec, expr_reader(held_b)}, same);
}

/* Whether the source had a head of its own in spite of its config. */
static bool find_old_conflict(const struct fit *fit, bool *conflicts)
{
    const struct tensor *embedding = fit_find_old_matrix(fit, IS_EMBEDDING);
    const struct tensor *head = fit_find_old_matrix(fit, IS_HEAD);
    bool same = true;
    if (embedding && head && tying_of(fit, BEFORE) != UNTIED &&
        !compare(tensor_reader(embedding), tensor_reader(head), &same))
        return false;
    *conflicts = !same;
    return true;
}

/* Some loaders then take the head, and others the embedding in its place. */
static bool check_both_stored(struct fit *fit, const struct planned *embedding,
                              const struct planned *head)
{
    enum tying before = tying_of(fit, BEFORE), after = tying_of(fit, AFTER);
    bool is_tied = after == TIED ||
                   (after == UNSTATED && fit->is_strict && !fit_find_old_matrix(fit, IS_HEAD) &&
                    spec_same_shape(embedding->spec, head->spec));
    if (!is_tied || (before == after && is_untouched(embedding) && is_untouched(head)))
        return true;
    bool same, conflicted;
    if (!compare_planned(fit->plan, embedding, head, &same))
        return false;
    if (same)
        return true;
    if (!find_old_conflict(fit, &conflicted))
        return false;
    return conflicted || fit_warn(fit, fit->shown_as,
                                  "it ties the head to %s, but %s differs from that, and some "
                                  "loaders would ignore it; "
                                  "set tie_word_embeddings to false, or remove the head",
                                  embedding->name, head->name);
}

static bool check_head_not_needed(struct fit *fit, const struct planned *embedding)
{
    if (tying_of(fit, AFTER) == UNSTATED && tying_of(fit, BEFORE) == TIED && fit->is_strict &&
        class_predicts_tokens(fit))
        return fit_warn(fit, fit->shown_as,
                        "tie_word_embeddings is gone, and the model has no head of its own; set it "
                        "to true again");
    if (tying_of(fit, AFTER) != UNTIED)
        return true;
    bool had_head = fit_find_old_matrix(fit, IS_HEAD) && !fit->is_rebuilt;
    if (!had_head && (tying_of(fit, BEFORE) == UNTIED || !class_predicts_tokens(fit)))
        return true;
    return fit_warn(fit, fit->shown_as,
                    "tie_word_embeddings is false, but the model has no head of its own, which a "
                    "loader would fill with "
                    "random weights; set it to true, or copy %s to the head's name",
                    embedding->name);
}

bool fit_ties(struct fit *fit)
{
    if (!fit->statements.list.count || !fit->saves_config)
        return true;
    const struct planned *embedding = fit_find_matrix(fit, IS_EMBEDDING),
                         *head = fit_find_matrix(fit, IS_HEAD);
    if (!embedding)
        return true;
    return head ? check_both_stored(fit, embedding, head) : check_head_not_needed(fit, embedding);
}
