#include "parts/step.h"

#include "arch/names.h"
#include "expr/part.h"
#include "format/gguf/settings.h"

void stack_source_free(struct stack_source *source)
{
    free(source->roles);
    stacks_free(&source->stacks);
    model_config_free(&source->config);
    stack_counts_free(&source->counts);
}

bool stack_source_survey(struct stack_source *source)
{
    const struct plan *plan = source->plan;
    if (source_looks_like_adapter(plan->source))
        return REFUSE("%s is an adapter, whose numbers are those of its base; merge it first",
                      plan->source->path);
    VEC_EACH (tensor, &plan->tensors)
        if (!plan_check_sound(plan, tensor) || !stacks_add(&source->stacks, tensor->name))
            return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!stacks_add(&source->stacks, tie->key))
            return false;
    return (source->roles = plan_roles(plan));
}

bool stack_source_choose(struct stack_source *source, const struct layer_stack *stack,
                         struct edited_files *files)
{
    const struct source *model = source->plan->source;
    if (!(source->stack = stack))
        return FAIL_IN("%s", source->other ? source->other->path : "TARGET");
    source->prefix =
        arena_copy(&source->stacks.arena, stack->name, component_prefix_length(model, stack->name));
    if (source->prefix && source_is_gguf(model)) {
        uint64_t extra = gguf_setting_count(&source->plan->metadata, GGUF_EXTRA_LAYERS);
        source->counts.own = stack->count - (extra < stack->count ? extra : 0);
        return true;
    }
    if (!source->prefix ||
        !(source->other ? model_config_of_other(&source->config, model, source->prefix)
                        : model_config_of_target(&source->config, files, source->prefix)))
        return false;
    return stack_counts_find(&source->counts, &source->config, &source->stacks, stack);
}

bool step_take_indices(const struct parts_step *step, const struct planned *tensor, size_t axis,
                       const number_list *indices, uint64_t width)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf selector = {0};
    AUTO_EXPR struct expr *whole = planned_expr(step->plan, tensor);
    struct part part = {whole};
    for (size_t i = 0; i < axis; i++)
        buf_str(&selector, ":,");
    VEC_EACH (index, indices)
        buf_printf(&selector, "%s%" PRIu64 ":%" PRIu64, index == indices->items ? "" : "+",
                   *index * width, (*index + 1) * width);
    if (!whole || !buf_ok(&selector))
        return false;
    bool is_made = slice_make(&part.slice, tensor->spec, selector.data, &arena);
    AUTO_EXPR struct expr *bytes = is_made ? expr_of_parts(&part, 1, 0) : NULL;
    if (!bytes) {
        error_prefix("%.200s", tensor->name);
        return FAIL_AS(ERROR_REQUEST);
    }
    part.slice.part.extra = tensor->spec->extra;
    return rework_put(step->rework,
                      (struct tensor_value){tensor->name, &part.slice.part, bytes, tensor->notes});
}

bool step_copy(const struct parts_step *step, const struct other_model *other,
               const struct planned *tensor, const char *name, const char *notes)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_EXPR struct expr *bytes =
        other ? other_model_bytes(other, tensor) : planned_expr(step->plan, tensor);
    /* A mask has its infinities on purpose. */
    const char *own = !other ? tensor->notes : name_is(name, IS_OPTIONAL) ? NULL : NOTES_UNCHECKED;
    return bytes && notes_join(&own, notes, &arena) &&
           rework_put(step->rework, (struct tensor_value){name, tensor->spec, bytes, own});
}

bool step_check_same_names(const struct parts_step *step, const struct other_model *other)
{
    return source_is_gguf(step->plan->source) == source_is_gguf(other->plan.source) ||
           REFUSE("only one of %s and TARGET is GGUF, which names tensors and orders their rows in "
                  "its "
                  "own way; `stfs convert` one of them first",
                  other->path);
}
