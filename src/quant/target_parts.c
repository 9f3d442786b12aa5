#include "expr/leaves.h"
#include "quant/target.h"

/* Takes over the reference. The tensor takes the dense one's place. */
static bool put(const struct writing_weight *weight, const char *ending, struct expr *bytes,
                struct spec spec)
{
    struct model *model = weight->model;
    const char *name = weight->dense->name;
    struct tensor tensor = {.expr = model_own(model, bytes), .offset = weight->dense->offset};
    const struct spec *copy = tensor.expr ? spec_copy(&spec, &model->arena) : NULL;
    tensor.name =
        arena_printf(&model->arena, "%.*s%s", (int)(strlen(name) - strlen("weight")), name, ending);
    if (!copy || !tensor.name)
        return false;
    tensor.spec = *copy;
    tensor.size = expr_size(bytes);
    assert(tensor.size == dtype_size(spec.dtype, spec_count(&spec)));
    if (model_find(model, tensor.name))
        return REFUSE("\"%.300s\" exists already; remove or rename it", tensor.name);
    return model_add(model, tensor);
}

bool put_part(const struct writing_weight *weight, const char *ending, enum coded_part part,
              struct spec spec)
{
    return put(weight, ending, expr_coded(weight->values, &weight->matrix, part), spec);
}

bool put_rows(const struct writing_weight *weight, const char *ending, enum coded_part part,
              const struct dtype *dtype)
{
    const struct spec *dense = &weight->dense->spec;
    uint64_t shape[3];
    struct expr *bytes = expr_coded(weight->values, &weight->matrix, part);
    if (!bytes)
        return false;
    assert(dense->rank <= COUNT_OF(shape));
    memcpy(shape, dense->shape, dense->rank * sizeof *shape);
    shape[dense->rank - 1] = expr_size(bytes) / weight->matrix.rows / dtype_width(dtype);
    return put(weight, ending, bytes, (struct spec){dtype, shape, dense->rank});
}

bool put_text(const struct writing_weight *weight, const char *ending, struct buf *text)
{
    uint64_t length = text->length;
    return put(weight, ending, expr_of_text(text), (struct spec){&dtypes[DTYPE_U8], &length, 1});
}
