#include "quant/stacked.h"

#include "arch/linears.h"
#include "arch/names.h"
#include "expr/weave.h"

/* `rest` is what follows an expert's number and its dot. */
static const char *stacked_name(const char *name, const char *rest, struct arena *arena)
{
    static const struct {
        const char *own, *stacked;
    } renamed[] = {{"w1.", "gate_proj."}, {"w2.", "down_proj."}, {"w3.", "up_proj."}};
    const char *layer = "";
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        layer = starts_with(rest, renamed[i].own) ? renamed[i].stacked : layer;
    return arena_printf(arena, "%.*sswitch_mlp.%s%s",
                        (int)(experts_length(name) - strlen("experts")), name, layer,
                        *layer ? strchr(rest, '.') + 1 : rest);
}

static const struct tensor *find_expert(const struct model *model, const char *first,
                                        uint64_t number)
{
    char name[PATH_MAX];
    const char *digits = find_expert_number(first);
    if (!path_format(name, "%.*s%" PRIu64 "%s", (int)(digits - first), first, number, digits + 1))
        return NULL;
    return model_find(model, name);
}

/* Adds to the number of tensors that are in some stack. */
static bool add_stack(struct model *stacked, const struct model *model, const struct tensor *first,
                      size_t *used)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    uint64_t shape[3] = {0};
    if (first->spec.rank >= COUNT_OF(shape) || !first->size)
        return REFUSE("\"%.300s\" is no weight of a linear layer, so MLX has no place for it",
                      first->name);
    for (const struct tensor *expert; (expert = find_expert(model, first->name, *shape));) {
        if (!spec_equal(&expert->spec, &first->spec))
            return REFUSE("\"%.300s\" differs in dtype or shape from the first expert",
                          expert->name);
        AUTO_EXPR struct expr *bytes = tensor_expr(expert);
        if (!bytes || !weave_add(&builder, bytes, (struct cells){0, expert->size, 1}))
            return false;
        ++*shape;
    }
    *used += *shape;
    memcpy(shape + 1, first->spec.shape, first->spec.rank * sizeof *shape);
    const struct spec *spec =
        spec_copy(&(struct spec){first->spec.dtype, shape, first->spec.rank + 1}, &stacked->arena);
    const char *rest = find_expert_number(first->name) + strlen("0.");
    struct tensor tensor = {stacked_name(first->name, rest, &stacked->arena),
                            .offset = first->offset};
    if (!spec || !tensor.name || !(tensor.expr = model_own(stacked, weave_finish(&builder))))
        return false;
    tensor.spec = *spec;
    tensor.size = expr_size(tensor.expr);
    return model_add(stacked, tensor);
}

bool stack_experts(struct model *stacked, const struct model *model)
{
    size_t experts = 0, used = 0;
    VEC_EACH (tensor, &model->tensors) {
        const char *number = find_expert_number(tensor->name);
        experts += number != NULL;
        if (number ? starts_with(number, "0.") && !add_stack(stacked, model, tensor, &used)
                   : !model_add(stacked, *tensor))
            return false;
    }
    if (used != experts)
        return REFUSE("the experts cannot be stacked for MLX, since their numbers have a gap");
    return model_derive(stacked, model);
}
