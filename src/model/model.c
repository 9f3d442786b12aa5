#include "model/model.h"

void model_free(struct model *model)
{
    VEC_EACH (expr, &model->owned)
        expr_unref(*expr);
    free(model->owned.items);
    free(model->tensors.items);
    free(model->prefixes.items);
    free(model->lost.items);
    free(model->partial_metadata.items);
    map_free(&model->by_name);
    metadata_free(&model->metadata);
    arena_free(&model->arena);
    *model = (struct model){0};
}

bool model_add(struct model *model, struct tensor tensor)
{
    uint32_t twin;
    if (!VEC_RESERVE(&model->tensors, 1) ||
        !map_add(&model->by_name, tensor.name, model->tensors.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return FAIL(EINVAL, "two tensors would have the name \"%.300s\"", tensor.name);
    model->tensors.items[model->tensors.count++] = tensor;
    return true;
}

struct expr *model_own(struct model *model, struct expr *expr)
{
    if (expr && VEC_PUSH(&model->owned, expr))
        return expr;
    expr_unref(expr);
    return NULL;
}

bool model_derive(struct model *model, const struct model *other)
{
    model->path = other->path;
    VEC_EACH (expr, &other->owned)
        if (!model_own(model, expr_ref(*expr)))
            return false;
    if (!strings_append(&model->prefixes, &other->prefixes))
        return false;
    if (!strings_append(&model->lost, &other->lost))
        return false;
    return true;
}

const struct tensor *model_find_tied(const struct model *model, const char *name)
{
    const struct tensor *tensor = model_find(model, name);
    const char *stored_as = tensor ? NULL : metadata_get(&model->metadata, name);
    return stored_as ? model_find(model, stored_as) : tensor;
}

uint32_t model_component_named(const struct model *model, const char *folder, size_t length)
{
    for (uint32_t i = 0; i < model->prefixes.count; i++) {
        const char *prefix = model->prefixes.items[i];
        if (strncmp(prefix, folder, length) == 0 && prefix[length] == '/')
            return i;
    }
    return NOT_FOUND;
}

size_t model_prefix_length(const struct model *model, const char *name)
{
    size_t length = model->prefixes.count ? strcspn(name, "/") : 0;
    bool has_one = name[length] == '/' && model_component_named(model, name, length) != NOT_FOUND;
    return has_one ? length + 1 : 0;
}
