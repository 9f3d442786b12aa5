#include "merge/image.h"

#define CLASH (NOT_FOUND - 1)

/* Where TARGET has a piece. */
struct place {
    uint32_t position;
    struct row_share rows;
    bool is_original, is_transposed;
};

struct places {
    const struct plan *plan;
    struct image_survey survey;
    VEC(struct place) all;
    struct map by_key;
    bool has_component[IMAGE_OTHER]; /* in which some patch has found its place */
    struct arena arena;
};

static void places_free(struct places *places)
{
    free(places->all.items);
    map_free(&places->by_key);
    arena_free(&places->arena);
}

const char *patch_full_name(const struct patch *patch, struct arena *arena)
{
    if (!patch->component)
        return patch->name;
    return arena_printf(arena, "%s.%s", patch->module,
                        ends_with(patch->name, "_bias") ? "bias" : "weight");
}

static bool check_divides(const char *name, uint64_t rows, struct row_share share)
{
    return (rows && rows % share.of == 0) ||
           FAIL(EINVAL, "\"%s\" has %" PRIu64 " rows, which are not those of its fused layers",
                name, rows);
}

const struct tensor *tensor_take_rows(const struct tensor *tensor, struct row_share share,
                                      struct arena *arena)
{
    if (share.count == share.of)
        return tensor;
    if (!check_divides(tensor->name, tensor->spec.rank ? tensor->spec.shape[0] : 0, share))
        return NULL;
    struct tensor *part = arena_copy(arena, tensor, sizeof *tensor);
    uint64_t *shape = arena_copy(arena, tensor->spec.shape, tensor->spec.rank * sizeof *shape);
    if (!part || !shape)
        return NULL;
    shape[0] = shape[0] / share.of * share.count;
    part->spec.shape = shape;
    part->start += tensor->size / share.of * share.first;
    part->size = tensor->size / share.of * share.count;
    return part;
}

static bool take_rows_of(struct patch *patch, enum patch_part part, struct row_share share,
                         struct arena *arena)
{
    return !patch->parts[part] ||
           (patch->parts[part] = tensor_take_rows(patch->parts[part], share, arena));
}

bool patch_take_rows(struct patch *patch, struct row_share share, struct arena *arena)
{
    if (share.count == share.of)
        return true;
    const struct tensor *magnitudes = patch->parts[PART_MAGNITUDE];
    if (patch->layout != FACTORS_USUAL)
        return FAIL(EINVAL, "\"%s\" is for fused layers, and stfs cannot split its kind",
                    patch->key);
    if (magnitudes && magnitudes->spec.rank > 1 && magnitudes->spec.shape[0] == 1)
        return FAIL(EINVAL,
                    "\"%s\" has a magnitude for each input of fused layers, so it cannot be split; "
                    "merge it into a single-file checkpoint, which has them fused",
                    patch->key);
    if (patch->form == FORM_LORA)
        return take_rows_of(patch, PART_UP, share, arena) &&
               take_rows_of(patch, PART_MAGNITUDE, share, arena) &&
               take_rows_of(patch, PART_WHOLE, share, arena);
    if (!check_divides(patch->key, patch->outputs, share))
        return false;
    patch->first_output += patch->outputs / share.of * share.first;
    patch->outputs = patch->outputs / share.of * share.count;
    return take_rows_of(patch, PART_MAGNITUDE, share, arena);
}

static bool list_places(struct places *places)
{
    for (uint32_t i = 0; i < places->plan->tensors.count; i++) {
        struct image_name name;
        if (!image_name_read(&name, places->plan->tensors.items[i].name, places->survey,
                             &places->arena))
            return false;
        for (const struct image_piece *at = name.pieces; at < name.pieces + name.count; at++) {
            struct place place = {i, at->own, name.is_original, name.is_transposed};
            uint32_t twin;
            if (!map_add(&places->by_key, at->key, places->all.count, &twin) ||
                !VEC_PUSH(&places->all, place))
                return false;
            if (twin != NOT_FOUND)
                places->all.items[twin].position = CLASH;
        }
    }
    return true;
}

static bool put(struct patch *patch, const struct image_name *name, struct place place,
                const struct plan *plan)
{
    const struct planned *tensor = &plan->tensors.items[place.position];
    patch->is_placed = true;
    patch->position = place.position;
    patch->transposed = name->is_transposed != place.is_transposed;
    patch->is_oriented |= patch->layout == FACTORS_USUAL &&
                          (name->is_original || place.is_original || patch->transposed);
    if (place.rows.count == place.rows.of)
        return true;
    uint64_t rows = tensor->spec && tensor->spec->rank ? tensor->spec->shape[0] : 0;
    patch->first_row = rows / place.rows.of * place.rows.first;
    patch->rows = rows / place.rows.of * place.rows.count;
    return check_divides(tensor->name, rows, place.rows);
}

static bool read_name(struct places *places, const struct patch *patch, struct image_name *name)
{
    const char *full = patch_full_name(patch, &places->arena);
    return full && image_name_read(name, full, places->survey, &places->arena);
}

static bool place_patch(struct places *places, struct adapter *adapter, size_t position)
{
    const struct patch whole = adapter->patches.items[position];
    struct image_name name;
    struct place found[COUNT_OF(name.pieces)] = {0};
    if (!read_name(places, &whole, &name))
        return false;
    bool stays_whole = true;
    for (size_t i = 0; i < name.count; i++) {
        uint32_t known = map_get(&places->by_key, name.pieces[i].key);
        if (name.component == IMAGE_OTHER || known == NOT_FOUND ||
            (found[i] = places->all.items[known]).position == CLASH)
            return true;
        stays_whole &= found[i].position == found[0].position &&
                       memcmp(&found[i].rows, &name.pieces[i].own, sizeof found[i].rows) == 0;
    }
    places->has_component[name.component] = true;
    if (stays_whole) {
        found[0].rows = ALL_ROWS;
        return put(&adapter->patches.items[position], &name, found[0], places->plan);
    }
    for (size_t i = 0; i < name.count; i++) {
        struct patch part = whole;
        if (!patch_take_rows(&part, name.pieces[i].own, &adapter->arena) ||
            !put(&part, &name, found[i], places->plan))
            return false;
        if (!i)
            adapter->patches.items[position] = part;
        else if (!VEC_PUSH(&adapter->patches, part))
            return false;
    }
    return true;
}

/* What is left of a component would be too little to tell a prefix by. */
static bool give_up_on(struct places *places, struct adapter *adapter, struct patch *patch)
{
    AUTO_BUF struct buf sought = {0};
    struct image_name name;
    if (!read_name(places, patch, &name))
        return false;
    if (name.component == IMAGE_OTHER || !places->has_component[name.component] ||
        !(name.has_prefix || name.is_block))
        return true;
    patch->is_placed = true;
    patch->position = NOT_FOUND;
    bool is_known = buf_dotted_module(&sought, name.pieces[0].module);
    patch->sought = buf_ok(&sought) ? arena_printf(&adapter->arena, "%s.%s",
                                                   is_known ? sought.data : name.pieces[0].module,
                                                   name.is_bias ? "bias" : "weight")
                                    : NULL;
    return patch->sought;
}

bool place_image_patches(struct adapter *adapter, const struct plan *plan)
{
    CLEANUP(places_free) struct places places = {plan};
    VEC_EACH (tensor, &plan->tensors)
        image_survey_add(&places.survey, tensor->name);
    if (!places.survey.has_blocks)
        return true;
    if (!list_places(&places))
        return false;
    size_t count = adapter->patches.count;
    for (size_t i = 0; i < count; i++)
        if (!adapter->patches.items[i].is_placed && !place_patch(&places, adapter, i))
            return false;
    VEC_EACH (patch, &adapter->patches)
        if (!patch->is_placed && !give_up_on(&places, adapter, patch))
            return false;
    return true;
}
