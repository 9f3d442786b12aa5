/* Sorting the inputs' patches into the output's layers, and into the tensors that it carries. */
#include "arch/names.h"
#include "base/report.h"
#include "expr/cast.h"
#include "lora/planning.h"
#include "merge/image.h"
#include "merge/lycoris.h"
#include "tensor/convert.h"

static void planning_free(struct planning *planning)
{
    names_free(&planning->names);
    map_free(&planning->layers);
    map_free(&planning->carried);
    map_free(&planning->left_out);
}

/* A model that was saved in a narrower dtype has not changed by that alone. */
static bool has_changed(struct piece *piece, bool *differs)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    bool are_equal = false;
    *differs = true;
    if (!piece->base || !spec_same_shape(&piece->base->spec, &whole->spec))
        return true;
    struct tensor base = *piece->base;
    if (base.spec.dtype != whole->spec.dtype && convert_is_castable(base.spec.dtype) &&
        convert_is_castable(whole->spec.dtype)) {
        struct expr *bytes = piece_own(piece, tensor_expr(&base));
        if (!bytes ||
            !(bytes = piece_own(piece, expr_cast(bytes, base.spec.dtype, whole->spec.dtype))))
            return false;
        base = (struct tensor){base.name, whole->spec, bytes, 0, whole->size};
    }
    if (!tensors_are_equal(&base, whole, &are_equal))
        return FAIL_AS(ERROR_SOURCE);
    *differs = !are_equal;
    return true;
}

static bool add_model_piece(struct planning *planning, struct piece *piece)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    bool differs, fits = piece->base && spec_same_shape(&piece->base->spec, &whole->spec);
    bool is_expert = find_expert_number(whole->name) && whole->spec.rank == 2;
    if (planning->adds_experts)
        differs = is_expert && map_get(&planning->layers, piece->part->key) == NOT_FOUND;
    else if (!has_changed(piece, &differs))
        return false;
    planning->has_experts |= differs && is_expert;
    if (!differs || (!piece->base && name_is(whole->name, IS_OPTIONAL)))
        return true;
    if (piece->base && !fits && !name_is(piece->patch.name, HAS_TOKENS) &&
        !name_is(piece->patch.name, HAS_LABELS))
        return REFUSE("\"%s\" is %s in %s, but %s in BASE; leave it out with --except", whole->name,
                      spec_label(&whole->spec).text, piece->input->adapter.source->path,
                      spec_label(&piece->base->spec).text);
    if (!piece->base && !planning->lora->is_image && find_number(whole->name) &&
        name_is(whole->name, IN_STACK))
        return REFUSE("BASE lacks \"%s\", and an adapter cannot add to its layers; leave it out "
                      "with --except",
                      whole->name);
    /* Such a head may be tied to an embedding that is overwritten. */
    bool needs_copy = piece->input->has_two_sides && name_is(piece->patch.name, IS_HEAD);
    if (fits && !piece->patch.is_shared && !needs_copy &&
        convert_is_castable(piece->base->spec.dtype) && !name_is(piece->patch.name, HAS_LABELS) &&
        takes_factors(planning->lora, piece->input->adapter.source, whole, piece->name))
        return piece_spell(planning, piece) && terms_add_difference(planning, piece);
    return wholes_add(planning, piece);
}

static bool add_piece(struct planning *planning, struct piece *piece)
{
    if (piece->input->is_model)
        return add_model_piece(planning, piece);
    if (piece->patch.kind == PATCH_LOW_RANK)
        return piece_spell(planning, piece) && terms_add_factors(planning, piece);
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    /* ComfyUI's difference of a whole matrix can be factorised like any other. */
    if (piece->patch.kind == PATCH_ADD &&
        (planning->lora->rank || planning->lora->format != FORMAT_KOHYA) && whole->spec.rank > 1 &&
        !strstr(piece->part->module, "embedding"))
        return piece_spell(planning, piece) && terms_add_difference(planning, piece);
    return wholes_add(planning, piece);
}

/* A single file has CLIP's projection the other way round. */
static bool turn_if(bool is_transposed, struct lora_input *input, const struct tensor **tensor)
{
    if (!is_transposed || !*tensor || (*tensor)->spec.rank != 2 || !spec_count(&(*tensor)->spec))
        return true;
    return (*tensor = adapter_transposed(&input->adapter, *tensor));
}

static bool add_input(struct planning *planning, struct lora_input *input)
{
    struct arena *arena = &planning->lora->arena;
    const char *stranger = NULL;
    size_t strangers = 0;
    VEC_EACH (patch, &input->adapter.patches) {
        struct image_name name;
        bool is_stranger = false;
        if (!names_read(&planning->names, input, patch, &name))
            return false;
        for (const struct image_piece *at = name.pieces; at < name.pieces + name.count; at++) {
            struct piece piece = {input, *patch, &name, at};
            struct base_piece *base = names_find_in_base(&planning->names, patch, at);
            if (base && !(piece.base = tensor_take_rows(base->tensor, base->rows, arena)))
                return FAIL_AS(ERROR_REQUEST);
            if (!patch_take_rows(&piece.patch, at->own, arena))
                return FAIL_AS(ERROR_REQUEST);
            if (!turn_if(base && base->is_transposed, input, &piece.base) ||
                !turn_if(input->is_model && name.is_transposed, input,
                         &piece.patch.parts[PART_WHOLE]) ||
                !add_piece(planning, &piece))
                return false;
            if (base)
                base->is_met |= input->is_model;
            is_stranger |= !base && (name.component != IMAGE_OTHER || !planning->lora->is_image);
        }
        if (is_stranger && !strangers++)
            stranger = patch->key;
    }
    if (!planning->lora->base || 2 * strangers <= input->adapter.patches.count)
        return true;
    return REFUSE("BASE lacks what most of %s changes, such as \"%s\"; it is another model, or "
                  "names its tensors otherwise",
                  input->adapter.source->path, stranger);
}

static void tell_of_missing(const struct planning *planning)
{
    const struct lora *lora = planning->lora;
    const char *example = NULL;
    size_t count = 0;
    VEC_EACH (piece, &planning->names.base)
        if (!piece->is_met && !name_is(piece->tensor->name, IS_OPTIONAL) && !count++)
            example = piece->tensor->name;
    if (count && !lora->only->count && !lora->except->count)
        notice("BASE has %zu tensor%s that no INPUT has, such as \"%s\", and an adapter cannot "
               "remove a tensor",
               count, plural(count), example);
}

static int compare_layers(const void *a, const void *b)
{
    return strverscmp(((const struct layer *)a)->module, ((const struct layer *)b)->module);
}

static bool settle(struct planning *planning)
{
    struct lora *lora = planning->lora;
    bool is_exact = true, has_dense = false;
    if (!lora->layers.count)
        return REFUSE("no chosen layer has changed, so there is no adapter to make");
    VEC_SORT(&lora->layers, compare_layers);
    VEC_EACH (layer, &lora->layers) {
        layer_choose_rank(layer, lora->rank);
        is_exact &= !layer_is_decomposed(layer);
        has_dense |= layer->is_dense;
    }
    if (has_dense && !lora->rank)
        notice("without --rank the adapter is exact, and so it is larger than the weights that it "
               "changes");
    if (!lora->dtype)
        lora->dtype = is_exact && (has_dense || planning->is_rescaled) ? F32 : planning->widest;
    return true;
}

bool lora_plan(struct lora *lora)
{
    CLEANUP(planning_free) struct planning planning = {lora};
    bool has_model = false;
    if (!inputs_read(lora) || !names_choose(&planning.names, lora))
        return false;
    VEC_EACH (input, &lora->inputs)
        if (!add_input(&planning, input))
            return false;
    /* PEFT stacks the factors of all experts, so none may be missing. */
    planning.adds_experts = planning.has_experts;
    VEC_EACH (input, &lora->inputs) {
        has_model |= input->is_model;
        if (input->is_model && planning.adds_experts && !add_input(&planning, input))
            return false;
        if (input->is_model && lora->format == FORMAT_PEFT &&
            !wholes_complete_modules(&planning, input))
            return false;
    }
    if (has_model)
        tell_of_missing(&planning);
    return settle(&planning);
}

void lora_free(struct lora *lora)
{
    VEC_EACH (layer, &lora->layers)
        free(layer->terms.items);
    VEC_EACH (input, &lora->inputs)
        adapter_free(&input->adapter);
    source_unref(lora->base);
    free(lora->inputs.items);
    free(lora->layers.items);
    free(lora->carried.items);
    free(lora->left_out.items);
    arena_free(&lora->arena);
}
