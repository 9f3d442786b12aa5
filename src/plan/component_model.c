#include "plan/component_model.h"

#include "format/component.h"

static bool add_tensor(struct component_model *view, const struct plan *plan,
                       const struct planned *planned)
{
    if (!plan_check_sound(plan, planned))
        return false;
    struct tensor tensor = {planned->name + strlen(view->prefix), *planned->spec,
                            model_own(&view->model, planned_expr(plan, planned)),
                            .size = planned->size, .offset = view->planned.count};
    if (!tensor.expr || !model_add(&view->model, tensor) || !VEC_PUSH(&view->planned, planned))
        return false;
    return expr_hold(tensor.expr);
}

bool component_model_build(struct component_model *view, const struct plan *plan, size_t component)
{
    struct component own = component_at(plan->source, component);
    view->prefix = own.prefix;
    view->model.path = own.source->model.path;
    VEC_EACH (planned, &plan->tensors)
        if (starts_with(planned->name, own.prefix) && !add_tensor(view, plan, planned))
            return false;
    return component_take_entries(&view->model.metadata, &plan->metadata, own.prefix) &&
           component_take_entries(&view->model.metadata, &plan->ties, own.prefix);
}

void component_model_free(struct component_model *view)
{
    for (size_t i = 0; i < view->planned.count; i++)
        expr_release(view->model.tensors.items[i].expr);
    free(view->planned.items);
    model_free(&view->model);
}
