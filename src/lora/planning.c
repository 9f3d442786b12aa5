#include "lora/planning.h"
#include "expr/blended.h"
#include "expr/leaves.h"

struct expr *piece_own(struct piece *piece, struct expr *expr)
{
    return model_own(&piece->input->adapter.source->model, expr);
}

struct expr *piece_zeros(struct piece *piece, uint64_t count)
{
    uint64_t size;
    if (!mul_u64(count, sizeof(float), &size))
        return FAIL_NULL(EINVAL, "the change of \"%s\" is too large", piece->patch.key);
    return piece_own(piece, expr_zeros(size));
}

struct expr *piece_add_change(struct piece *piece, struct expr *sum, struct expr *value,
                              const struct dtype *dtype, const struct tensor *base)
{
    double weight = piece->input->weight * piece->patch.scale;
    if (!sum || !value)
        return NULL;
    if (!base)
        return piece_own(
            piece,
            expr_blended(
                &(struct blend){BLEND_SUM, (struct blend_term[]){{F32, 1}, {dtype, weight}}, 2},
                (struct expr *[]){sum, value}));
    struct blend_term terms[] = {{F32, 1}, {base->spec.dtype, 1}, {dtype, weight}};
    struct expr *inputs[] = {sum, piece_own(piece, tensor_expr(base)), value};
    return inputs[1]
               ? piece_own(piece, expr_blended(&(struct blend){BLEND_DELTAS, terms, 3}, inputs))
               : NULL;
}

struct expr *piece_add_whole(struct piece *piece, struct expr *sum)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    return piece_add_change(piece, sum, piece_own(piece, tensor_expr(whole)), whole->spec.dtype,
                            piece->patch.kind == PATCH_REPLACE ? piece->base : NULL);
}

bool piece_check_spelling(const struct planning *planning, const char *known, size_t length,
                          const struct piece *piece)
{
    return planning->lora->is_image || strncmp(known, piece->spelling.name, length) == 0 ||
           REFUSE("one INPUT has \"%.*s\" where another has \"%s\"; make their names agree with "
                  "`stfs rename`",
                  (int)length, known, piece->spelling.name);
}

bool piece_spell(struct planning *planning, struct piece *piece)
{
    return names_spell(&planning->names, piece->input, &piece->patch, piece->name, piece->part,
                       &piece->spelling);
}
