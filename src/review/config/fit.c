#include "review/config/fit.h"

static bool is_matrix(const struct fit *fit, const char *name, const struct spec *spec,
                      enum trait trait)
{
    if (!spec || spec->rank != 2 || !starts_with(name, fit->prefix))
        return false;
    /* Those inside layers are no part of the model's own input or output. */
    return !find_number(name) && name_is(name + strlen(fit->prefix), trait);
}

const struct planned *fit_find_matrix(const struct fit *fit, enum trait trait)
{
    const struct planned *first = NULL;
    VEC_EACH (tensor, &fit->plan->tensors)
        if (is_matrix(fit, tensor->name, tensor->spec, trait) &&
            (!first || strcmp(tensor->name, first->name) < 0))
            first = tensor;
    return first;
}

const struct tensor *fit_find_old_matrix(const struct fit *fit, enum trait trait)
{
    const struct tensor *first = NULL;
    VEC_EACH (tensor, &fit->plan->source->model.tensors)
        if (is_matrix(fit, tensor->name, &tensor->spec, trait) &&
            (!first || strcmp(tensor->name, first->name) < 0))
            first = tensor;
    return first;
}
