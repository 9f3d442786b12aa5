#include "expr/merged.h"

#include "expr/excerpt.h"
#include "expr/formula.h"
#include "expr/weave.h"

struct expr *expr_merged_run(const struct expr *expr)
{
    for (size_t i = 0; expr->kind == &weave_kind && i < expr->input_count; i++) {
        struct expr *run = expr->inputs[i];
        if (expr_is_merged(run) && run->inputs[0]->kind == &excerpt_kind &&
            expr_size(run->inputs[0]->inputs[0]) == expr_size(expr))
            return run;
    }
    return NULL;
}

struct expr *expr_unmerged(const struct expr *expr)
{
    if (expr_is_merged(expr))
        return expr->inputs[0];
    if (expr && expr->kind == &formula_kind)
        return expr_formula_subject(expr);
    const struct expr *run = expr ? expr_merged_run(expr) : NULL;
    return run ? run->inputs[0]->inputs[0] : NULL;
}
