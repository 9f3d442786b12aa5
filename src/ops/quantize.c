#include "base/report.h"
#include "edit/quantise_harm.h"
#include "format/component.h"
#include "ops/edit.h"
#include "quant/module_lists.h"

enum { SCHEME, GLOBS, GROUP, FOR_VLLM, UNTRIED };
enum { ERRORS_SHOWN = 5, ERRORS_TRIED = 10, KINDS_SHOWN = 20 };

static bool choose_target(struct target_choice *choice, const struct request *request)
{
    if (!target_choose(choice, request_argument(request, SCHEME), request_argument(request, GROUP)))
        return false;
    choice->is_for_vllm = request_argument(request, FOR_VLLM);
    choice->may_be_untried = request_argument(request, UNTRIED);
    return !choice->is_for_vllm || target_is(choice->target, "compressed-tensors") ||
           REFUSE("%s is written in only one way; leave out --vllm", choice->target->name);
}

static bool prepare(struct request *request)
{
    struct target_choice choice;
    return choose_target(&choice, request);
}

struct outcome {
    const struct component_model *view;
    const struct picks *picks;
    const char *scheme;
    uint64_t old_size, new_size; /* of all tensors */
};

static const char *name_of(const struct outcome *outcome, const struct tensor *tensor)
{
    return outcome->view->planned.items[tensor->offset]->name;
}

static void add_json(struct buf *out, const struct outcome *outcome)
{
    json_put_text(out, "scheme", outcome->scheme);
    json_begin_list(out, "quantized");
    VEC_EACH (weight, &outcome->picks->weights) {
        json_begin_object(out, NULL);
        json_put_text(out, "name", name_of(outcome, weight->tensor));
        json_put_real(out, "relative_error", weight->error);
        json_end_object(out);
    }
    json_end_list(out);
    json_begin_list(out, "left_dense");
    VEC_EACH (dense, &outcome->picks->dense)
        json_put_text(out, NULL, name_of(outcome, dense->tensor));
    json_end_list(out);
    json_put_count(out, "old_size", outcome->old_size);
    json_put_count(out, "new_size", outcome->new_size);
}

/* One line for the tensors whose names differ only in their numbers. */
static void add_dense(struct buf *out, const struct outcome *outcome)
{
    struct kind {
        const struct left_dense *first;
        uint64_t digest;
        size_t count;
    } kinds[KINDS_SHOWN + 1] = {{0}};
    VEC_EACH (dense, &outcome->picks->dense) {
        uint64_t digest = digest_without_numbers(dense->tensor->name);
        struct kind *kind = kinds;
        while (kind < kinds + KINDS_SHOWN && kind->count &&
               (kind->digest != digest || kind->first->reason != dense->reason))
            kind++;
        *kind = (struct kind){kind->count ? kind->first : dense, digest, kind->count + 1};
    }
    buf_str(out, kinds->count ? "left dense:\n" : "");
    for (const struct kind *kind = kinds; kind < kinds + KINDS_SHOWN && kind->count; kind++) {
        buf_str(out, "  ");
        buf_printable(out, name_of(outcome, kind->first->tensor));
        if (kind->count > 1)
            buf_printf(out, " and %zu like it", kind->count - 1);
        buf_printf(out, ": %s\n", kind->first->reason);
    }
    if (kinds[KINDS_SHOWN].count)
        buf_printf(out, "  and %zu more, which --json lists\n", kinds[KINDS_SHOWN].count);
}

static int compare_errors(const void *left, const void *right)
{
    const struct picked *a = left, *b = right;
    return a->error != b->error ? (a->error < b->error) - (a->error > b->error)
                                : strcmp(a->tensor->name, b->tensor->name);
}

/* The weights are in the order of their errors. */
static void add_text(struct buf *out, const struct outcome *outcome, bool dry_run)
{
    const struct picked *weights = outcome->picks->weights.items;
    size_t count = outcome->picks->weights.count;
    buf_printf(out, "%s the quantisation of %zu weight%s to %s: the tensors go from ",
               dry_run ? "would stage" : "staged", count, plural(count), outcome->scheme);
    buf_size(out, outcome->old_size);
    buf_str(out, " to ");
    buf_size(out, outcome->new_size);
    buf_char(out, '\n');
    add_dense(out, outcome);
    buf_printf(out, "largest relative errors (the median is %.2f%%):\n",
               100 * weights[count / 2].error);
    for (size_t i = 0; i < count && i < (dry_run ? ERRORS_TRIED : ERRORS_SHOWN); i++) {
        buf_printf(out, "%7.2f%%  ", 100 * weights[i].error);
        buf_printable(out, name_of(outcome, weights[i].tensor));
        buf_char(out, '\n');
    }
}

static uint64_t size_of(const struct model *model)
{
    uint64_t size = 0;
    VEC_EACH (tensor, &model->tensors)
        size += tensor->size;
    return size;
}

/* Each component of a pipeline has its own loader, and so its own schemes. */
static bool find_component(const struct plan *plan, const bool *chosen, uint32_t *component)
{
    *component = NOT_FOUND;
    for (size_t i = 0; i < plan->tensors.count; i++) {
        uint32_t own = component_of(plan->source, plan->tensors.items[i].name);
        if (!chosen[i] || own == *component)
            continue;
        if (*component != NOT_FOUND)
            return REFUSE("quantise one component of a pipeline at a time, with a GLOB such as "
                          "'%s*'",
                          component_at(plan->source, *component).prefix);
        *component = own;
    }
    return *component != NOT_FOUND || REFUSE("there is no tensor to quantise");
}

/* A GLOB that only names a component leaves the choice inside it to stfs. */
static bool chooses_by_name(const struct request *request, const char *prefix)
{
    VEC_EACH (glob, &request->globs)
        if (!*prefix || !starts_with(*glob, prefix) || !str_eq(*glob + strlen(prefix), "*"))
            return true;
    return false;
}

static bool check_home(const struct recoding *recoding, const struct target *target)
{
    const struct source *source = recoding->rework->plan->source;
    if (source_looks_like_adapter(source))
        return REFUSE("this is an adapter, and no loader reads one that is quantised; merge it "
                      "into its model, and quantise that");
    if (target->add_settings)
        return recoding->has_own_config ||
               REFUSE("loaders learn of %s from " CONFIG_FILE ", which would not be saved with "
                      "this model; open its folder, and let any output be a folder",
                      target->name);
    if (source_is_pipeline(source))
        return REFUSE("diffusers cannot load %s; choose nf4, or quantise the model's single file",
                      target->name);
    if (recoding->has_own_config && quant_config_text(&recoding->surveyed.config)->data)
        notice("only ComfyUI applies the scales of %s, so do not load this folder in transformers",
               target->name);
    return true;
}

static void tell_of_loaders(const struct picks *picks, const struct target *target)
{
    VEC_EACH (weight, &picks->weights)
        if (ends_with(weight->tensor->name, "lm_head.weight") && target->add_settings &&
            !target_is(target, "mlx"))
            notice("vLLM and SGLang may refuse a model whose head is quantised");
}

static bool quantize(struct edit *edit)
{
    const struct request *request = edit->request;
    AUTO_RECODING struct recoding recoding = {&edit->files, &edit->rework};
    CLEANUP(quantisation_free) struct quantisation result = {0};
    AUTO_FREE bool *chosen = choice_resolve(&edit->choice, &edit->plan, edit->draft);
    struct wish wish = {.wanted = chosen};
    uint32_t component;
    if (!chosen || !choose_target(&wish.choice, request) ||
        !find_component(&edit->plan, chosen, &component) ||
        !recoding_begin(&recoding, component, NULL) || !check_home(&recoding, wish.choice.target))
        return false;
    for (size_t i = 0; i < recoding.view.planned.count; i++)
        chosen[i] = chosen[recoding.view.planned.items[i] - edit->plan.tensors.items];
    wish.is_by_name = chooses_by_name(request, recoding.view.prefix);

    struct outcome outcome = {&recoding.view, &result.picks, wish.choice.target->name};
    if (!quantise(&result, &recoding.surveyed, wish) ||
        (result.config.data && !recoding_write(&recoding, CONFIG_FILE, &result.config)) ||
        !recoding_check(&recoding, &result.model) ||
        !quantise_harm_note(&recoding, &result.picks, outcome.scheme) ||
        !recoding_stage(&recoding, &result.model))
        return false;
    buf_printf(&edit->summary, " %s", outcome.scheme);
    if (request_argument(request, GROUP))
        buf_printf(&edit->summary, " --group %u", wish.choice.group);
    buf_str(&edit->summary, wish.choice.is_for_vllm ? " --vllm" : "");
    buf_str(&edit->summary, wish.choice.may_be_untried ? " --untried" : "");
    tell_of_loaders(&result.picks, wish.choice.target);
    if (!edit_apply(edit, result.picks.weights.count, "weight"))
        return false;

    outcome.old_size = size_of(&recoding.view.model);
    outcome.new_size = size_of(&result.model);
    if (request->json) {
        add_json(edit->out, &outcome);
        return true;
    }
    VEC_SORT(&result.picks.weights, compare_errors);
    add_text(edit->out, &outcome, request->dry_run);
    return true;
}

const struct command quantize_command = {
    .name = "quantize",
    .synopsis = "quantize [-n] [--json] [--commit] TARGET SCHEME [GLOB...] [OPTIONS]",
    .summary = "Stage the quantisation of the linear layers, with the config that loaders need.",
    .help =
        "SCHEME is one of these. Values are rounded to the nearest code whenever they are read.\n"
        "  fp8, int8, int4, nvfp4, mxfp4, fp8-block   for vLLM, SGLang and transformers\n"
        "  nf4                                        for transformers and QLoRA\n"
        "  mlx-4, mlx-8                               for mlx-lm\n"
        "  comfy-fp8, comfy-nvfp4                     for ComfyUI\n"
        "Without a GLOB, embeddings, heads, routers and towers stay dense. With -n it measures\n"
        "the errors, and stages nothing.\n"
        "  --group N       how many weights share a scale; for fp8-block, N by N\n"
        "  --untried       also for a model_type that its loader is not known to read rightly\n"
        "  --vllm          for vLLM and SGLang alone: treat experts as transformers "
        "cannot\n" GLOB_HELP COMMIT_HELP "\nExamples:\n"
        "  stfs quantize mnt fp8\n"
        "  stfs quantize my-model int4 --group 64 -o output=small --commit\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except",
    .parameters = {[SCHEME] = {"SCHEME"},
                   [GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true},
                   [GROUP] = {"--group"},
                   [FOR_VLLM] = {"--vllm", PARAMETER_SWITCH},
                   [UNTRIED] = {"--untried", PARAMETER_SWITCH}},
    .prepare = prepare,
    .edit = quantize,
    .copy = "a quantised",
};
