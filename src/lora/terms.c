/* Turning the pieces of patches into the terms of the output's layers. */
#include <math.h>

#include "arch/names.h"
#include "arch/patterns.h"
#include "expr/transposed.h"
#include "lora/planning.h"
#include "merge/lycoris.h"

static void note_dtype(struct planning *planning, const struct dtype *dtype)
{
    dtype = dtype->bits < 16 ? &dtypes[DTYPE_BF16] : dtype->bits > 16 ? F32 : dtype;
    planning->widest = !planning->widest || planning->widest == dtype ? dtype : F32;
}

/* `shape` is a layer that has just the term's sizes. */
static bool add_term(struct planning *planning, struct piece *piece, struct layer shape,
                     struct term term)
{
    struct lora *lora = planning->lora;
    struct row_share share = piece->spelling.rows;
    const char *name = piece->spelling.name;
    uint32_t known;
    term.rows = shape.outputs;
    term.first_row = term.rows / share.count * share.first;
    shape.outputs = term.rows / share.count * share.of;
    shape.first_key = piece->patch.key;
    shape.is_embedding = piece->patch.layout == FACTORS_EMBEDDING;
    if (!(shape.module = arena_copy(&lora->arena, name, strlen(name) - strlen(".weight"))) ||
        !map_add(&planning->layers, piece->spelling.key, lora->layers.count, &known) ||
        (known == NOT_FOUND && !VEC_PUSH(&lora->layers, shape)))
        return false;
    struct layer *layer = &lora->layers.items[known == NOT_FOUND ? lora->layers.count - 1 : known];
    if (term.rows % share.count || layer->outputs != shape.outputs ||
        layer->inputs != shape.inputs || layer->is_embedding != shape.is_embedding)
        return REFUSE("\"%s\" makes a change of [%" PRIu64 ", %" PRIu64
                      "], which does not fit that "
                      "of \"%s\"; they are for different models",
                      piece->patch.key, term.rows, shape.inputs, layer->first_key);
    if (shape.is_embedding && lora->format == FORMAT_KOHYA)
        return REFUSE("\"%s\" is for an embedding, which kohya's format has no place for; leave it "
                      "out with --except",
                      piece->patch.key);
    return piece_check_spelling(planning, layer->module, strlen(layer->module), piece) &&
           layer_add_term(layer, term);
}

static bool add_lycoris(struct planning *planning, struct piece *piece)
{
    const struct patch *patch = &piece->patch;
    struct expr *parts[PATCH_PARTS] = {0};
    for (enum patch_part part = 0; part < PATCH_PARTS; part++) {
        if (!patch->parts[part] || !part_is_factor(part))
            continue;
        note_dtype(planning, patch->parts[part]->spec.dtype);
        if (!(parts[part] = piece_own(piece, tensor_expr(patch->parts[part]))))
            return false;
    }
    struct expr *change = piece_own(piece, lycoris_change(patch, parts));
    struct term term = {
        .dense =
            change ? piece_add_change(piece, piece_zeros(piece, expr_size(change) / sizeof(float)),
                                      change, F32, NULL)
                   : NULL};
    struct layer shape = {.outputs = patch->outputs, .inputs = patch->inputs};
    if (!term.dense)
        return false;
    /* Their factors often have a convolution's kernel among the inputs. */
    if (piece->base && piece->base->spec.rank > 2)
        shape.spec = &piece->base->spec;
    else if (!piece->base &&
             matches_any("*conv* *attentions_*_proj_* *patch_emb*", piece->part->module))
        return REFUSE("\"%s\" does not tell the shape of its layer; give the model as --base",
                      patch->key);
    return add_term(planning, piece, shape, term);
}

bool terms_add_factors(struct planning *planning, struct piece *piece)
{
    const struct patch *patch = &piece->patch;
    struct layer shape = {.outputs = patch_outputs(patch), .inputs = patch_inputs(patch)};
    if (piece->base && piece->part->own.of == 1 && planning->names.naming != NAMES_KEPT &&
        (spec_count(&piece->base->spec) % shape.inputs ||
         spec_count(&piece->base->spec) / shape.inputs != shape.outputs))
        return REFUSE("\"%s\" does not fit \"%s\" of BASE, which is %s", patch->key,
                      piece->base->name, spec_label(&piece->base->spec).text);
    if (patch->form != FORM_LORA)
        return add_lycoris(planning, piece);
    struct term term = {patch->parts[PART_UP], patch->parts[PART_DOWN],
                        patch->scale * piece->input->weight};
    int exponent;
    bool is_power_of_two = fabs(frexp(term.scale, &exponent)) == 0.5;
    note_dtype(planning, term.up->spec.dtype);
    note_dtype(planning, term.down->spec.dtype);
    planning->is_rescaled |=
        !is_power_of_two || (exponent != 1 && planning->widest->id == DTYPE_F16);
    planning->lora->is_transposed |= patch->said_transposed;
    shape.spec = &term.down->spec;
    return add_term(planning, piece, shape, term);
}

bool terms_add_difference(struct planning *planning, struct piece *piece)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    uint64_t count = spec_count(&whole->spec), rows = whole->spec.shape[0];
    struct term term = {.dense = piece_add_whole(piece, piece_zeros(piece, count))};
    struct layer shape = {.outputs = rows, .inputs = count / rows, .spec = &whole->spec};
    if (term.dense && piece->input->is_conv1d && name_is(whole->name, IS_LIKE_CONV1D) &&
        name_is(whole->name, IN_GPT2_STACK)) {
        struct matrix_size stored = {rows, count / rows, sizeof(float)};
        term.dense = piece_own(piece, expr_transposed(term.dense, stored));
        shape = (struct layer){.outputs = stored.columns, .inputs = rows};
        planning->lora->is_transposed = true;
    }
    note_dtype(planning, whole->spec.dtype);
    return term.dense && add_term(planning, piece, shape, term);
}
