#include "expr/replace_files.h"

bool expr_can_replace_files(const struct expr *expr, file_test *test, void *context)
{
    if (expr_as_source_file(expr))
        return test(context, expr_as_source_file(expr));
    for (size_t i = 0; i < expr->input_count; i++)
        if (!expr_can_replace_files(expr->inputs[i], test, context))
            return false;
    return expr->input_count && expr->kind->restore && !expr->staged;
}

/* What a kind tells the journal is all that it needs to be made again, so no kind knows of this. */
static struct expr *remake(const struct expr *expr, struct expr *const *inputs)
{
    AUTO_BUF struct buf line = {0};
    struct record words;
    size_t begin = record_begin(&line, "expr");
    if (expr->kind->describe)
        expr->kind->describe(expr, &line);
    record_end(&line, begin);
    if (!buf_ok(&line))
        return NULL;
    bool is_read = record_open(&words, line.data, line.length - 1);
    assert(is_read);
    return expr->kind->restore(
        &(struct stored_expr){.inputs = inputs, .input_count = expr->input_count, .words = &words});
}

struct expr *expr_replace_files(const struct expr *expr, file_replacer *replace, void *context)
{
    if (expr_as_source_file(expr))
        return expr_ref(replace(context, expr_as_source_file(expr)));
    AUTO_FREE struct expr **inputs = mem_zeroed(expr->input_count, sizeof(struct expr *));
    size_t made = 0;
    while (inputs && made < expr->input_count &&
           (inputs[made] = expr_replace_files(expr->inputs[made], replace, context)))
        made++;
    struct expr *result = inputs && made == expr->input_count ? remake(expr, inputs) : NULL;
    while (made)
        expr_unref(inputs[--made]);
    return result;
}
