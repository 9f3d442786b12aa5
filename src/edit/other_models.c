#include "edit/other_models.h"

#include "edit/lending.h"

void other_models_free(struct other_models *others)
{
    VEC_EACH (each, &others->opened) {
        struct other_model *other = *each;
        for (size_t i = 0; other->bytes && i < other->plan.tensors.count; i++)
            expr_unref(other->bytes[i]);
        free(other->bytes);
        free(other->wanted);
        free(other->roles);
        plan_free(&other->plan);
    }
    free(others->opened.items);
    free(others->must_stay.items);
    arena_free(&others->arena);
}

struct other_model *other_models_open(struct other_models *others, const char *path)
{
    VEC_EACH (other, &others->opened)
        if (str_eq((*other)->path, path))
            return *other;
    AUTO_SOURCE struct source *source = lender_open(path, others->options);
    struct other_model *other = source ? arena_alloc(&others->arena, sizeof *other) : NULL;
    if (!other)
        return NULL;
    *other = (struct other_model){path};
    if (!VEC_PUSH(&others->opened, other) || !plan_of_source(&other->plan, source))
        return NULL;
    size_t count = other->plan.tensors.count;
    other->roles = plan_roles(&other->plan);
    other->wanted = mem_zeroed(count, sizeof(const struct tensor *));
    other->bytes = mem_zeroed(count, sizeof(struct expr *));
    return other->roles && other->wanted && other->bytes ? other : NULL;
}

static size_t position_of(const struct other_model *other, const struct planned *tensor)
{
    return (size_t)(tensor - other->plan.tensors.items);
}

bool other_model_check_dense(const struct other_model *other, const struct planned *tensor)
{
    return other->roles[position_of(other, tensor)].role == QUANTISED_NOT ||
           REFUSE("\"%.200s\" of %s is quantised, so its stored values mean nothing by themselves; "
                  "add -o dequantize",
                  tensor->name, other->path);
}

void other_model_want(struct other_model *other, const struct planned *tensor)
{
    other->wanted[position_of(other, tensor)] = tensor->unedited;
}

static bool look_at(struct other_model *other)
{
    for (size_t i = 0; i < other->plan.tensors.count; i++)
        if (other->wanted[i] && !(other->bytes[i] = tensor_expr(other->wanted[i])))
            return false;
    return true;
}

static bool secure(struct other_models *others, struct other_model *other)
{
    struct lending lending = {
        others->ws,   workspace_source(others->ws), other->plan.source, other->wanted,
        other->bytes, other->plan.tensors.count,    &others->must_stay, &others->arena};
    return lend_tensors(&lending) && lender_check_current(other->plan.source);
}

bool other_models_secure(struct other_models *others)
{
    VEC_EACH (other, &others->opened)
        if (!(others->dry_run ? look_at(*other) : secure(others, *other)))
            return false;
    tell_what_must_stay(&others->must_stay);
    return true;
}

struct expr *other_model_bytes(const struct other_model *other, const struct planned *tensor)
{
    struct expr *bytes = other->bytes[position_of(other, tensor)];
    assert(bytes);
    return expr_ref(bytes);
}
