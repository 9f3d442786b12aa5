#include "control/merge.h"

#include "base/report.h"
#include "base/text.h"
#include "merge/merge.h"

static void add_json(struct buf *out, const struct recipe *recipe,
                     const struct merge_result *result, bool dry_run)
{
    buf_str(out, "{\"merged\": ");
    buf_json_list(out, &result->merged);
    buf_printf(out, ", \"method\": \"%s\", \"weights\": [", method_name(recipe->method));
    for (size_t i = 0; i < recipe->inputs.count; i++)
        buf_printf(out, "%s%.15g", i ? ", " : "", recipe->weights[i]);
    buf_printf(out,
               "], \"left_alone\": %zu, \"left_out\": %zu, \"must_stay\": ", result->left_alone,
               result->left_out);
    buf_json_list(out, &result->must_stay);
    buf_printf(out, ", \"overflowed\": %" PRIu64, result->overflowed);
    buf_printf(out, ", \"dry_run\": %s}\n", dry_run ? "true" : "false");
}

static void add_weight(struct buf *out, double weight, const char *of)
{
    buf_printf(out, "%10.4g  ", weight);
    buf_printable(out, of);
    buf_char(out, '\n');
}

static void add_text(struct buf *out, const struct recipe *recipe,
                     const struct merge_result *result, bool dry_run)
{
    buf_printf(out, "%s the merge of %zu tensor%s (%s), with these weights:\n",
               dry_run ? "would stage" : "staged", result->merged.count,
               plural(result->merged.count), method_name(recipe->method));
    if (recipe->method == METHOD_MEAN || recipe->method == METHOD_SLERP)
        add_weight(out, recipe_own_share(recipe), "TARGET");
    for (size_t i = 0; i < recipe->inputs.count; i++)
        add_weight(out, recipe->weights[i], recipe->inputs.items[i]);
    if (result->left_alone)
        buf_printf(out,
                   "left %zu tensor%s alone: not of a floating-point dtype that can be merged\n",
                   result->left_alone, plural(result->left_alone));
    if (result->left_out && recipe->method == METHOD_LORA)
        buf_printf(out,
                   "left out the adapter's change to %zu tensor%s, as --only or --except say\n",
                   result->left_out, plural(result->left_out));
}

static void warn(const struct recipe *recipe, const struct merge_result *result)
{
    size_t count = result->must_stay.count;
    if (count == 1)
        notice("%s must stay as it is until the commit, since the stage could not link to it",
               result->must_stay.items[0]);
    else if (count)
        notice("%s and %zu more must stay as they are until the commit, since the stage could not "
               "link to them",
               result->must_stay.items[0], count - 1);
    if (recipe->method == METHOD_MEAN && recipe_own_share(recipe) < 0)
        notice("the weight is above 1, so the merge goes beyond OTHER, away from TARGET");
    count = result->overflowed_in.count;
    if (count)
        notice("warning: %" PRIu64
               " value%s of %zu tensor%s (\"%s\"%s) became Inf or NaN; unless an "
               "input has those, undo the merge, cast to BF16 or F32, and merge again",
               result->overflowed, plural(result->overflowed), count, plural(count),
               result->overflowed_in.items[0], count > 1 ? " is the first" : "");
}

/* Whoever sees TARGET as its dense model, or by its key, means the others as such too. */
static struct source_options opening_of(const struct workspace *ws, const struct request *request)
{
    struct source_options options = request->opening;
    options.dense_dtype = request->dtype ? &dtypes[request->dtype] : NULL;
    options.key = options.key ? options.key : ws->options.source.key;
    options.variant = options.variant ? options.variant : ws->options.source.variant;
    options.untie |= ws->options.source.untie;
    if (!options.dequantize) {
        options.dequantize = ws->options.source.dequantize;
        options.dense_dtype = ws->options.source.dense_dtype;
    }
    return options;
}

enum exit_status request_merge(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_RECIPE struct recipe recipe;
    CLEANUP(merge_result_free) struct merge_result result = {0};
    struct choice choice = {&request->globs, &request->excepts, request->dry_run};
    if (!recipe_read(&recipe, &request->merge)) {
        notice_last_error();
        return EXIT_USAGE;
    }
    if (!merge_into(ws, &recipe, &choice, opening_of(ws, request), &result)) {
        if (ws->options.read_only)
            error_append("to save a merged copy, mount it with -o output=PATH");
        return exit_with(EXIT_EDITS_KEPT);
    }
    (request->json ? add_json : add_text)(out, &recipe, &result, request->dry_run);
    warn(&recipe, &result);
    return EXIT_OK;
}
