#include "merge/recipe.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"

enum { INPUTS_SHOWN = 3 };
/* Far above any use, and far below what F32 cannot hold. */
#define WEIGHT_MAX 1e9

static const char *const method_names[] = {
    "mean", "slerp", "task_arithmetic", "ties", "dare_linear", "dare_ties", "lora"};

const char *method_name(enum merge_method method)
{
    return method_names[method];
}

static bool take_one(const string_list *given, const char *flag, const char **text)
{
    *text = given->count ? given->items[0] : NULL;
    return given->count <= 1 || FAIL(EINVAL, "%s is given twice", flag);
}

bool recipe_read_number(const char *text, const char *flag, double *number)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || *end || strpbrk(text, "xX") || !(fabs(*number) <= WEIGHT_MAX))
        return FAIL(EINVAL, "%s needs a number such as 0.5, not \"%.40s\"", flag, text);
    return true;
}

static bool read_method(const char *text, enum merge_method *method)
{
    /* mergekit calls the mean linear. */
    *method = METHOD_MEAN;
    if (!text || strcasecmp(text, "linear") == 0)
        return true;
    char name[sizeof "task_arithmetic" + 1];
    snprintf(name, sizeof name, "%s", text);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    for (; *method < METHOD_LORA; ++*method)
        if (strcasecmp(name, method_names[*method]) == 0)
            return true;
    return FAIL(EINVAL,
                "\"%.40s\" is no method; choose mean, slerp, task_arithmetic, ties, "
                "dare_linear or dare_ties",
                text);
}

static bool read_inputs(struct recipe *recipe, const struct merge_words *words)
{
    const char *method;
    if (!take_one(&words->methods, "--method", &method))
        return false;
    recipe->inputs = words->adapters.count ? words->adapters : words->others;
    if (!recipe->inputs.count)
        return FAIL(EINVAL, "name the models to merge into TARGET, or an adapter with --lora");
    if (!words->adapters.count)
        return read_method(method, &recipe->method);
    recipe->method = METHOD_LORA;
    if (words->adapters.count > 1 || words->others.count)
        return FAIL(EINVAL, "--lora takes one adapter and no other model; merges stack, so make "
                            "one after the other, and choose tensors with --only");
    return !method || FAIL(EINVAL, "--method is for models; --lora just adds the adapter's change");
}

static bool read_weights(struct recipe *recipe, const string_list *given)
{
    size_t count = recipe->inputs.count;
    if (given->count && given->count != count)
        return FAIL(EINVAL, "%zu --weight for %zu input%s; give one for each, in order, or none",
                    given->count, count, plural(count));
    if (!(recipe->weights = mem_zeroed(count, sizeof *recipe->weights)))
        return false;
    recipe->has_weights = given->count;
    bool are_shares = recipe->method == METHOD_MEAN || recipe->method == METHOD_SLERP;
    for (size_t i = 0; i < count; i++) {
        recipe->weights[i] = are_shares ? 1 / (double)(count + 1) : 1;
        if (given->count && !recipe_read_number(given->items[i], "--weight", &recipe->weights[i]))
            return false;
    }
    if (recipe->method == METHOD_MEAN && count > 1 && recipe_own_share(recipe) < 0)
        return FAIL(EINVAL,
                    "the weights are shares, and add up to more than 1, which leaves TARGET "
                    "a negative one; scale them down, or to go beyond the models give "
                    "--method task_arithmetic");
    if (recipe->method != METHOD_SLERP)
        return true;
    if (count != 1)
        return FAIL(EINVAL, "slerp goes from TARGET to one other model, not to %zu", count);
    if (*recipe->weights < 0 || *recipe->weights > 1)
        return FAIL(EINVAL, "slerp's --weight lies between 0, for TARGET, and 1, for OTHER");
    return true;
}

static bool read_density(struct recipe *recipe, const string_list *given)
{
    const char *text;
    if (!take_one(given, "--density", &text))
        return false;
    if (!method_has_density(recipe->method))
        return !text ||
               FAIL(EINVAL, "--density is only for --method ties, dare_linear and dare_ties");
    if (text && !recipe_read_number(text, "--density", &recipe->density))
        return false;
    if (recipe->density <= 0 || recipe->density > 1)
        return FAIL(EINVAL,
                    "%s needs a --density above 0 and up to 1: the share of each "
                    "model's changes to keep",
                    method_name(recipe->method));
    return true;
}

static bool read_seed(struct recipe *recipe, const string_list *given)
{
    const char *text;
    if (!take_one(given, "--seed", &text))
        return false;
    if (text && !method_is_dare(recipe->method))
        return FAIL(EINVAL, "--seed is only for --method dare_linear and dare_ties");
    return !text || parse_u64(text, &recipe->seed) ||
           FAIL(EINVAL, "--seed needs a whole number such as 7, not \"%.40s\"", text);
}

static const char *const order_names[] = {NULL, "rank_major", "grouped_by_expert"};
static const char *const turn_names[] = {NULL, "plain", "transposed"};

static unsigned choice_named(const char *const names[static 3], const char *name)
{
    return str_eq(name, names[1]) ? 1 : str_eq(name, names[2]) ? 2 : 0;
}

enum expert_order expert_order_named(const char *name)
{
    return choice_named(order_names, name);
}

const char *expert_turn_name(enum expert_turn turn)
{
    return turn_names[turn];
}

static bool read_experts(struct recipe *recipe, const string_list *given)
{
    if (given->count && recipe->method != METHOD_LORA)
        return FAIL(EINVAL, "--experts is only for --lora");
    VEC_EACH (word, given) {
        enum expert_order order = expert_order_named(*word);
        enum expert_turn turn = choice_named(turn_names, *word);
        if (order ? recipe->experts.order : !turn || recipe->experts.turn)
            return FAIL(EINVAL, "--experts takes one of rank_major and grouped_by_expert, and one "
                                "of plain and transposed");
        if (order)
            recipe->experts.order = order;
        else
            recipe->experts.turn = turn;
    }
    return true;
}

bool recipe_read(struct recipe *recipe, const struct merge_words *words)
{
    *recipe = (struct recipe){.overlap = words->overlap};
    if (!read_inputs(recipe, words) || !take_one(&words->bases, "--base", &recipe->base))
        return false;
    if (recipe->base && !method_has_base(recipe->method))
        return FAIL(EINVAL, "--base is only for --method task_arithmetic, ties, dare_linear and "
                            "dare_ties");
    if (recipe->overlap && recipe->method == METHOD_LORA)
        return FAIL(EINVAL, "--overlap is for models, and not for --lora");
    return read_weights(recipe, &words->weights) && read_density(recipe, &words->densities) &&
           read_seed(recipe, &words->seeds) && read_experts(recipe, &words->experts);
}

void recipe_free(struct recipe *recipe)
{
    free(recipe->weights);
}

void recipe_leave_out(struct recipe *recipe, size_t input)
{
    size_t shares = 1;
    recipe->weights[input] = 0;
    for (size_t i = 0; i < recipe->inputs.count; i++)
        shares += recipe->weights[i] != 0;
    for (size_t i = 0; recipe->method == METHOD_MEAN && i < recipe->inputs.count; i++)
        recipe->weights[i] = recipe->weights[i] != 0 ? 1 / (double)shares : 0;
}

double recipe_own_share(const struct recipe *recipe)
{
    double share = 1;
    for (size_t i = 0; i < recipe->inputs.count; i++)
        share -= recipe->weights[i];
    /* Shares such as 0.7, 0.2 and 0.1 are meant to leave nothing. */
    return fabs(share) < 1e-12 ? 0 : share;
}

void buf_recipe(struct buf *out, const struct recipe *recipe)
{
    size_t count = recipe->inputs.count;
    for (size_t i = 0; i < count && i < INPUTS_SHOWN; i++)
        buf_printf(out, " %s%.200s --weight %g", recipe->method == METHOD_LORA ? "--lora " : "",
                   recipe->inputs.items[i], recipe->weights[i]);
    if (count > INPUTS_SHOWN)
        buf_printf(out, " and %zu more", count - INPUTS_SHOWN);
    if (recipe->method != METHOD_LORA && recipe->method != METHOD_MEAN)
        buf_printf(out, " --method %s", method_name(recipe->method));
    if (recipe->base)
        buf_printf(out, " --base %.200s", recipe->base);
    if (method_has_density(recipe->method))
        buf_printf(out, " --density %g", recipe->density);
    if (method_is_dare(recipe->method))
        buf_printf(out, " --seed %" PRIu64, recipe->seed);
    if (recipe->overlap)
        buf_str(out, " --overlap");
    if (recipe->experts.order)
        buf_printf(out, " --experts %s", order_names[recipe->experts.order]);
    if (recipe->experts.turn)
        buf_printf(out, " --experts %s", turn_names[recipe->experts.turn]);
}
