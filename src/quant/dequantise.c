#include "quant/dequantise.h"

#include "expr/transposed.h"
#include "expr/weave.h"
#include "quant/config.h"
#include "quant/scaled.h"

/* Its hash is stored in stages, so it must never change for the same values. */
static void buf_recipe(struct buf *out, const struct group *group)
{
    if (!group->scales.tensor)
        return;
    buf_printf(out, "%s %s %u %d %d %d %" PRIu64 " %" PRIu64 " %" PRIu64, group->spec.dtype->name,
               group->scheme, group->codes.bits, group->scales.tiled, group->zeros.less_one,
               group->is_transposed, group->columns, min_u64(group->block_rows, group->rows),
               min_u64(group->block_columns, group->columns));
    if (group->divides)
        buf_str(out, " divided");
}

static const char *recipe_of(const struct group *group, struct arena *arena)
{
    AUTO_BUF struct buf recipe = {0};
    buf_recipe(&recipe, group);
    for (size_t i = 0; i < group->piece_count; i++)
        buf_recipe(&recipe, &group->pieces[i]);
    return buf_ok(&recipe) ? arena_strdup(arena, recipe.data) : NULL;
}

/* For a group that has no pieces. */
static struct expr *matrix_of(const struct group *group)
{
    AUTO_EXPR struct expr *stored =
        group->scales.tensor ? expr_scaled(group) : tensor_expr(group->codes.tensor);
    if (!stored || !group->is_transposed)
        return expr_ref(stored);
    const uint64_t *shape = group->spec.shape;
    return expr_transposed(
        stored, (struct matrix_size){shape[1], shape[0], dtype_width(group->spec.dtype)});
}

static bool add_whole(struct weave_builder *builder, struct expr *input)
{
    bool added =
        input && weave_add(builder, input, (struct cells){0, expr_size(input) / builder->rows, 1});
    expr_unref(input);
    return added;
}

static struct expr *side_by_side(const struct group *pieces, size_t count)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {pieces->spec.shape[0]};
    for (size_t i = 0; i < count; i++)
        if (!add_whole(&builder, matrix_of(&pieces[i])))
            return NULL;
    return weave_finish(&builder);
}

static struct expr *dense_expr(const struct group *group)
{
    if (!group->pieces)
        return matrix_of(group);
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    for (size_t i = 0; i < group->piece_count; i += group->pieces_across)
        if (!add_whole(&builder, side_by_side(group->pieces + i, group->pieces_across)))
            return NULL;
    return weave_finish(&builder);
}

/* It takes the place of its codes, which orders it in an output. */
static bool add_dense(struct model *dense, const struct group *group)
{
    const struct tensor *codes = group->codes.tensor;
    const struct spec *spec = spec_copy(&group->spec, &dense->arena);
    struct tensor tensor = {.name = arena_strdup(&dense->arena, group->name),
                            .expr = model_own(dense, dense_expr(group)),
                            .recipe = recipe_of(group, &dense->arena),
                            .offset = codes->offset,
                            .shard = codes->shard};
    if (!spec || !tensor.name || !tensor.expr || !tensor.recipe)
        return false;
    tensor.spec = *spec;
    tensor.size = expr_size(tensor.expr);
    assert(tensor.size == dtype_size(spec->dtype, spec_count(spec)));
    return model_add(dense, tensor);
}

bool dequantise_metadata(struct metadata *rest, const struct metadata *metadata)
{
    VEC_EACH (pair, &metadata->pairs) {
        bool is_marker = str_eq(pair->key, COMFY_METADATA_KEY) || str_eq(pair->key, SETTINGS_KEY);
        if (!is_marker && !metadata_put(rest, *pair))
            return false;
    }
    return true;
}

bool dequantise_chosen(struct model *dense, const struct model *model, const struct survey *survey,
                       const bool *chosen)
{
    size_t next = 0;
    VEC_EACH (tensor, &model->tensors) {
        size_t position = model_position(model, tensor);
        const struct group *group = NULL;
        if (next < survey->groups.count && survey->groups.items[next].codes.tensor == tensor)
            group = &survey->groups.items[next++];
        bool goes = survey->taken[position] && (!chosen || chosen[survey->owners[position]]);
        if (goes ? group && !add_dense(dense, group) : !model_add(dense, *tensor))
            return false;
    }
    return model_derive(dense, model);
}

bool dequantise(struct model *dense, const struct model *model, const struct dtype *dtype,
                enum survey_kind kind)
{
    CLEANUP(survey_free) struct survey survey = {0};
    if (!survey_model(&survey, model, dtype, kind))
        return false;
    return !survey.groups.count || (dequantise_chosen(dense, model, &survey, NULL) &&
                                    dequantise_metadata(&dense->metadata, &model->metadata));
}
