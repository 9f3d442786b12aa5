#include "merge/merge.h"

#include "base/report.h"
#include "base/text.h"
#include "edit/lending.h"
#include "ops/edit.h"

enum { ADAPTER, OTHERS, BASE, METHOD, WEIGHTS, DENSITY, SEED, OVERLAP, EXPERTS };

static bool read_recipe(struct recipe *recipe, const struct request *request)
{
    const string_list *given = request->arguments;
    struct merge_words words = {.others = given[OTHERS],
                                .adapters = given[ADAPTER],
                                .bases = given[BASE],
                                .methods = given[METHOD],
                                .weights = given[WEIGHTS],
                                .densities = given[DENSITY],
                                .seeds = given[SEED],
                                .experts = given[EXPERTS],
                                .overlap = given[OVERLAP].count};
    return recipe_read(recipe, &words) || FAIL_AS(ERROR_REQUEST);
}

static bool prepare(struct request *request)
{
    AUTO_RECIPE struct recipe recipe;
    return read_recipe(&recipe, request);
}

static void add_json(struct buf *out, const struct recipe *recipe,
                     const struct merge_result *result)
{
    json_put_texts(out, "merged", &result->merged);
    json_put_text(out, "method", method_name(recipe->method));
    json_begin_list(out, "weights");
    for (size_t i = 0; i < recipe->inputs.count; i++) {
        /* Fifteen digits give a weight back as it was typed. */
        json_put_key(out, NULL);
        buf_printf(out, "%.15g", recipe->weights[i]);
    }
    json_end_list(out);
    json_put_count(out, "left_alone", result->left_alone);
    json_put_count(out, "left_out", result->left_out);
    json_put_texts(out, "must_stay", &result->must_stay);
    json_put_count(out, "overflowed", result->overflowed);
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
    tell_what_must_stay(&result->must_stay);
    if (recipe->method == METHOD_MEAN && recipe_own_share(recipe) < 0)
        notice("the weight is above 1, so the merge goes beyond OTHER, away from TARGET");
    size_t count = result->overflowed_in.count;
    if (count)
        notice("warning: %" PRIu64
               " value%s of %zu tensor%s (\"%s\"%s) became Inf or NaN; unless an "
               "input has those, undo the merge, cast to BF16 or F32, and merge again",
               result->overflowed, plural(result->overflowed), count, plural(count),
               result->overflowed_in.items[0], count > 1 ? " is the first" : "");
}

static bool merge(struct edit *edit)
{
    AUTO_RECIPE struct recipe recipe;
    CLEANUP(merge_result_free) struct merge_result result = {0};
    if (!read_recipe(&recipe, edit->request) ||
        !merge_into(edit->ws, &edit->plan, &recipe, &edit->choice, edit_input_options(edit),
                    &edit->files, &edit->rework, &result))
        return false;
    buf_recipe(&edit->summary, &recipe);
    if (!edit_apply(edit, result.merged.count, "tensor"))
        return false;
    if (edit->request->json)
        add_json(edit->out, &recipe, &result);
    else
        add_text(edit->out, &recipe, &result, edit->request->dry_run);
    warn(&recipe, &result);
    return true;
}

const struct command merge_command = {
    .name = "merge",
    .synopsis = "merge [-n] [--json] [--commit] TARGET (--lora ADAPTER | OTHER...) [--weight X]... "
                "[OPTIONS]",
    .summary = "Stage the merge of an adapter, or of other models. Values are computed when read.",
    .help =
        "  --lora ADAPTER  add a LoRA, DoRA, LoHa or LoKr: a file or a folder\n"
        "  --experts HOW   how its factors for experts are laid out, if it does not tell:\n"
        "                  rank_major or grouped_by_expert, and plain or transposed\n"
        "  --method NAME   how to merge OTHERs: mean (default), slerp, task_arithmetic, ties,\n"
        "                  dare_linear or dare_ties\n"
        "  --weight X      one for each input: its share of a mean or a slerp (default: equal),\n"
        "                  or else what its change is multiplied by (default: 1)\n"
        "  --base BASE     what the last four subtract from each OTHER (default: TARGET)\n"
        "  --density D     the share of each OTHER's changes that ties and DARE keep\n"
        "  --seed N        which changes DARE drops (default: 0)\n"
        "  --overlap       where shapes differ, merge the rows and channels that all models have\n"
        "  --only GLOB     merge only the matching tensors; it can be repeated\n" GLOB_HELP
            COMMIT_HELP
        "  -o dequantize   open a quantised OTHER, or an unmounted TARGET, as its dense model\n"
        "\nExamples:\n"
        "  stfs merge mnt --lora my-adapter --weight 0.8\n"
        "  stfs merge mnt math code --method ties --density 0.3\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --only",
    /* The recipe has its own words for what is given too often. */
    .parameters =
        {
            [ADAPTER] = {"--lora", PARAMETER_ADAPTER, .repeats = true},
            [OTHERS] = {"OTHER", PARAMETER_MODEL, .repeats = true},
            [BASE] = {"--base", PARAMETER_MODEL, .repeats = true},
            [METHOD] = {"--method", .repeats = true},
            [WEIGHTS] = {"--weight", .repeats = true},
            [DENSITY] = {"--density", .repeats = true},
            [SEED] = {"--seed", .repeats = true},
            [EXPERTS] = {"--experts", .repeats = true},
            [OVERLAP] = {"--overlap", PARAMETER_SWITCH},
        },
    .prepare = prepare,
    .edit = merge,
    .copy = "a merged",
};
