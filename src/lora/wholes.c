/* The changed tensors that have no factors, which the output carries or leaves out. */
#include "expr/cast.h"
#include "lora/planning.h"
#include "tensor/convert.h"

/* What a carried tensor is before this piece: the base's, or for kohya no change yet. */
static struct expr *start_of_sum(const struct planning *planning, struct piece *piece,
                                 const struct whole_tensor *carried)
{
    const struct tensor *start = carried->value.expr ? &carried->value : piece->base;
    if (!carried->value.expr && planning->lora->format == FORMAT_KOHYA)
        return piece_zeros(piece, spec_count(&carried->value.spec));
    struct expr *bytes = piece_own(piece, tensor_expr(start));
    return bytes ? piece_own(piece, expr_cast(bytes, start->spec.dtype, F32)) : NULL;
}

static bool add_to_carried(struct planning *planning, struct piece *piece,
                           struct whole_tensor *carried)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    bool replaces = piece->patch.kind == PATCH_REPLACE;
    carried->is_shared &= piece->patch.is_shared || !replaces;
    if (!carried->value.expr && replaces &&
        (piece->input->weight == 1 || !convert_is_castable(whole->spec.dtype))) {
        carried->value = *whole;
        return true;
    }
    /* Counters, such as a batch norm's, have no sum. */
    if (!convert_is_castable(whole->spec.dtype))
        return true;
    bool needs_base = planning->lora->format != FORMAT_KOHYA;
    if (needs_base && !planning->lora->base)
        return REFUSE(
            "the change of \"%s\" can be weighed and added only with the model as --base; "
            "or leave it out with --except",
            piece->patch.key);
    if ((needs_base && (!piece->base || !spec_same_shape(&piece->base->spec, &whole->spec))) ||
        !spec_same_shape(&carried->value.spec, &whole->spec))
        return REFUSE("\"%s\" is new or has another shape, so only one INPUT may have it, at "
                      "--weight 1; or leave it out with --except",
                      piece->patch.key);
    struct expr *sum = piece_add_whole(piece, start_of_sum(planning, piece, carried));
    if (sum)
        carried->value = (struct tensor){
            whole->name, {F32, whole->spec.shape, whole->spec.rank}, sum, 0, expr_size(sum)};
    return sum;
}

static bool carry(struct planning *planning, struct piece *piece)
{
    struct lora *lora = planning->lora;
    struct whole_tensor first = {
        piece->spelling.name, {.spec = piece->patch.parts[PART_WHOLE]->spec}, true};
    uint32_t known;
    if (!map_add(&planning->carried, piece->spelling.key, lora->carried.count, &known) ||
        (known == NOT_FOUND && !VEC_PUSH(&lora->carried, first)))
        return false;
    struct whole_tensor *carried =
        &lora->carried.items[known == NOT_FOUND ? lora->carried.count - 1 : known];
    return piece_check_spelling(planning, carried->name, strlen(carried->name), piece) &&
           add_to_carried(planning, piece, carried);
}

static bool leave_out(struct planning *planning, const struct piece *piece)
{
    const char *name = piece->patch.key;
    uint32_t known;
    if (!planning->lora->wants_only_factors)
        return REFUSE("the change of \"%s\" has no factors, and an adapter in the %s format has no "
                      "place for it; give --factors-only to leave out all such tensors, or name "
                      "them with --except",
                      name, lora_format_names[planning->lora->format]);
    return map_add(&planning->left_out, name, 0, &known) &&
           (known != NOT_FOUND || VEC_PUSH(&planning->lora->left_out, name));
}

bool wholes_add(struct planning *planning, struct piece *piece)
{
    const struct lora *lora = planning->lora;
    bool has_place = lora->format == FORMAT_PEFT ||
                     (lora->format == FORMAT_KOHYA && piece->patch.kind == PATCH_ADD);
    if (!has_place || lora->wants_only_factors ||
        (lora->is_image && piece->input->is_model && piece->name->component == IMAGE_OTHER))
        return leave_out(planning, piece);
    if (!piece_spell(planning, piece))
        return false;
    return piece->spelling.rows.of == 1 ? carry(planning, piece) : leave_out(planning, piece);
}

bool wholes_complete_modules(struct planning *planning, struct lora_input *input)
{
    struct lora *lora = planning->lora;
    AUTO_MAP struct map copied = {0};
    if (!map_copied_modules(lora, &copied, &lora->arena))
        return false;
    VEC_EACH (tensor, &input->adapter.source->model.tensors) {
        struct piece piece = {input, {PATCH_REPLACE, .key = tensor->name, .name = tensor->name}};
        struct image_name name;
        if (!copied.count || !names_read(&planning->names, input, &piece.patch, &name))
            return !copied.count;
        if (lora->is_image &&
            ((int)name.component != planning->names.peft_component || name.count > 1))
            continue;
        piece.name = &name;
        piece.part = name.pieces;
        /* A name that cannot be spelled is in no copied module. */
        if (!piece_spell(planning, &piece)) {
            if (last_error()->blame != ERROR_REQUEST)
                return false;
            continue;
        }
        if (!is_in_module(&copied, piece.spelling.name) ||
            map_get(&planning->carried, piece.spelling.key) != NOT_FOUND)
            continue;
        const struct base_piece *base =
            names_find_in_base(&planning->names, &piece.patch, name.pieces);
        struct whole_tensor unchanged = {piece.spelling.name,
                                         base && base->rows.of == 1 ? *base->tensor : *tensor};
        if (!map_add(&planning->carried, piece.spelling.key, lora->carried.count, NULL) ||
            !VEC_PUSH(&lora->carried, unchanged))
            return false;
    }
    return true;
}
