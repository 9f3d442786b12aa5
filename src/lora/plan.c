/* Sorting the inputs' patches into the output's layers, and into the tensors that it carries. */
#include <math.h>

#include "arch/names.h"
#include "arch/patterns.h"
#include "base/report.h"
#include "expr/blended.h"
#include "expr/cast.h"
#include "expr/leaves.h"
#include "expr/transposed.h"
#include "lora/internal.h"
#include "merge/image.h"
#include "merge/lycoris.h"
#include "tensor/convert.h"

#define F32 (&dtypes[DTYPE_F32])

struct planning {
    struct lora *lora;
    struct names names;
    struct map layers, carried; /* by the keys of their spellings */
    struct map left_out;
    const struct dtype *widest; /* of the factors and the weights that go into layers */
    bool has_experts;           /* that a model has changed */
    bool adds_experts;          /* in a second round: those that are as they were */
    bool is_rescaled;           /* so that an exact result would not fit that dtype */
};

/* One piece of one patch. */
struct piece {
    struct lora_input *input;
    struct patch patch;
    const struct image_name *name;
    const struct image_piece *part;
    const struct tensor *base; /* the same rows of the base, or NULL */
    struct spelling spelling;
};

static void planning_free(struct planning *planning)
{
    names_free(&planning->names);
    map_free(&planning->layers);
    map_free(&planning->carried);
    map_free(&planning->left_out);
}

static struct expr *own(struct piece *piece, struct expr *expr)
{
    return model_own(&piece->input->adapter.source->model, expr);
}

static struct expr *own_zeros(struct piece *piece, uint64_t count)
{
    uint64_t size;
    if (!mul_u64(count, sizeof(float), &size))
        return FAIL_NULL(EINVAL, "the change of \"%s\" is too large", piece->patch.key);
    return own(piece, expr_zeros(size));
}

/* `sum` + weight * (`value` - `base`) in F32. The base may be NULL. */
static struct expr *add_change(struct piece *piece, struct expr *sum, struct expr *value,
                               const struct dtype *dtype, const struct tensor *base)
{
    double weight = piece->input->weight * piece->patch.scale;
    if (!sum || !value)
        return NULL;
    if (!base)
        return own(piece, expr_blended(
                              &(struct blend){BLEND_SUM,
                                              (struct blend_term[]){{F32, 1}, {dtype, weight}}, 2},
                              (struct expr *[]){sum, value}));
    struct blend_term terms[] = {{F32, 1}, {base->spec.dtype, 1}, {dtype, weight}};
    struct expr *inputs[] = {sum, own(piece, tensor_expr(base)), value};
    return inputs[1] ? own(piece, expr_blended(&(struct blend){BLEND_DELTAS, terms, 3}, inputs))
                     : NULL;
}

/* Adds the change of a patch that has a whole tensor. */
static struct expr *add_whole_change(struct piece *piece, struct expr *sum)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    return add_change(piece, sum, own(piece, tensor_expr(whole)), whole->spec.dtype,
                      piece->patch.kind == PATCH_REPLACE ? piece->base : NULL);
}

static void note_dtype(struct planning *planning, const struct dtype *dtype)
{
    dtype = dtype->bits < 16 ? &dtypes[DTYPE_BF16] : dtype->bits > 16 ? F32 : dtype;
    planning->widest = !planning->widest || planning->widest == dtype ? dtype : F32;
}

/* The output must name all layers in one way, and only the loader knows which is right. */
static bool check_spelled_alike(const struct planning *planning, const char *known, size_t length,
                                const struct piece *piece)
{
    return planning->lora->is_image || strncmp(known, piece->spelling.name, length) == 0 ||
           REFUSE("one INPUT has \"%.*s\" where another has \"%s\"; make their names agree with "
                  "`stfs rename`",
                  (int)length, known, piece->spelling.name);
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
    return check_spelled_alike(planning, layer->module, strlen(layer->module), piece) &&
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
        if (!(parts[part] = own(piece, tensor_expr(patch->parts[part]))))
            return false;
    }
    struct expr *change = own(piece, lycoris_change(patch, parts));
    struct term term = {
        .dense = change ? add_change(piece, own_zeros(piece, expr_size(change) / sizeof(float)),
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

static bool add_factors(struct planning *planning, struct piece *piece)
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

static bool add_difference(struct planning *planning, struct piece *piece)
{
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    uint64_t count = spec_count(&whole->spec), rows = whole->spec.shape[0];
    struct term term = {.dense = add_whole_change(piece, own_zeros(piece, count))};
    struct layer shape = {.outputs = rows, .inputs = count / rows, .spec = &whole->spec};
    if (term.dense && piece->input->is_conv1d && name_is(whole->name, IS_LIKE_CONV1D) &&
        name_is(whole->name, IN_GPT2_STACK)) {
        struct matrix_size stored = {rows, count / rows, sizeof(float)};
        term.dense = own(piece, expr_transposed(term.dense, stored));
        shape = (struct layer){.outputs = stored.columns, .inputs = rows};
        planning->lora->is_transposed = true;
    }
    note_dtype(planning, whole->spec.dtype);
    return term.dense && add_term(planning, piece, shape, term);
}

/* What a carried tensor is before this piece: the base's, or for kohya no change yet. */
static struct expr *start_of_sum(const struct planning *planning, struct piece *piece,
                                 const struct whole_tensor *carried)
{
    const struct tensor *start = carried->value.expr ? &carried->value : piece->base;
    if (!carried->value.expr && planning->lora->format == FORMAT_KOHYA)
        return own_zeros(piece, spec_count(&carried->value.spec));
    struct expr *bytes = own(piece, tensor_expr(start));
    return bytes ? own(piece, expr_cast(bytes, start->spec.dtype, F32)) : NULL;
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
    struct expr *sum = add_whole_change(piece, start_of_sum(planning, piece, carried));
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
    return check_spelled_alike(planning, carried->name, strlen(carried->name), piece) &&
           add_to_carried(planning, piece, carried);
}

/* A model has many tensors that no adapter could have changed, but an adapter's are all meant. */
static bool leave_out(struct planning *planning, const struct piece *piece)
{
    const char *name = piece->patch.key;
    uint32_t known;
    if (!piece->input->is_model)
        return REFUSE("\"%s\" is no factor, and the %s format has no place for it; leave it out "
                      "with --except, or choose another --format",
                      name, lora_format_names[planning->lora->format]);
    return map_add(&planning->left_out, name, 0, &known) &&
           (known != NOT_FOUND || VEC_PUSH(&planning->lora->left_out, name));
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
        struct expr *bytes = own(piece, tensor_expr(&base));
        if (!bytes || !(bytes = own(piece, expr_cast(bytes, base.spec.dtype, whole->spec.dtype))))
            return false;
        base = (struct tensor){base.name, whole->spec, bytes, 0, whole->size};
    }
    if (!tensors_are_equal(&base, whole, &are_equal))
        return FAIL_AS(ERROR_SOURCE);
    *differs = !are_equal;
    return true;
}

static bool spell(struct planning *planning, struct piece *piece)
{
    return names_spell(&planning->names, piece->input, &piece->patch, piece->name, piece->part,
                       &piece->spelling);
}

static bool add_unfactored(struct planning *planning, struct piece *piece)
{
    enum lora_format format = planning->lora->format;
    bool has_place =
        format == FORMAT_PEFT || (format == FORMAT_KOHYA && piece->patch.kind == PATCH_ADD);
    if (!has_place || (planning->lora->is_image && piece->input->is_model &&
                       piece->name->component == IMAGE_OTHER))
        return leave_out(planning, piece);
    if (!spell(planning, piece))
        return false;
    return piece->spelling.rows.of == 1 ? carry(planning, piece) : leave_out(planning, piece);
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
    if (fits && !piece->patch.is_shared && convert_is_castable(piece->base->spec.dtype) &&
        !name_is(piece->patch.name, HAS_LABELS) &&
        takes_factors(planning->lora, whole, piece->name))
        return spell(planning, piece) && add_difference(planning, piece);
    return add_unfactored(planning, piece);
}

static bool add_piece(struct planning *planning, struct piece *piece)
{
    if (piece->input->is_model)
        return add_model_piece(planning, piece);
    if (piece->patch.kind == PATCH_LOW_RANK)
        return spell(planning, piece) && add_factors(planning, piece);
    const struct tensor *whole = piece->patch.parts[PART_WHOLE];
    /* ComfyUI's difference of a whole matrix can be factorised like any other. */
    if (piece->patch.kind == PATCH_ADD &&
        (planning->lora->rank || planning->lora->format != FORMAT_KOHYA) && whole->spec.rank > 1 &&
        !strstr(piece->part->module, "embedding"))
        return spell(planning, piece) && add_difference(planning, piece);
    return add_unfactored(planning, piece);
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
            if (!add_piece(planning, &piece))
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

/* PEFT wants all tensors of a module that it copies, also those that are as they were. */
static bool complete_modules(struct planning *planning, struct lora_input *input)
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
        if (!spell(planning, &piece)) {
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

static bool settle(struct planning *planning)
{
    struct lora *lora = planning->lora;
    bool is_exact = true, has_dense = false;
    if (!lora->layers.count)
        return REFUSE("no chosen layer has changed, so there is no adapter to make");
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
        if (input->is_model && lora->format == FORMAT_PEFT && !complete_modules(&planning, input))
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
