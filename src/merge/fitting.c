#include "merge/fitting.h"

#include <math.h>

#include "arch/names.h"
#include "base/report.h"
#include "merge/experts.h"
#include "merge/placement.h"
#include "merge/tokens.h"
#include "merge/unplaced.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

enum gain_axis patch_gain_axis(const struct patch *patch)
{
    const struct tensor *magnitudes = patch->parts[PART_MAGNITUDE];
    if (!magnitudes)
        return GAINS_NONE;
    /* MLX has them for each row, even of an embedding. */
    if (patch->layout == FACTORS_MLX)
        return GAINS_BY_ROW;
    /* LyCORIS can have them for each input, and then stores them as [1, inputs]. */
    const struct spec *spec = &magnitudes->spec;
    bool by_input = ends_with(magnitudes->name, ".dora_scale") && spec->rank >= 2 &&
                    spec->shape[0] == 1 && patch_outputs(patch) > 1;
    return patch->transposed != by_input ? GAINS_BY_COLUMN : GAINS_BY_ROW;
}

static bool check_floats(const struct patch *patch, const char *name, const struct spec *spec)
{
    if (!blocks_check_absent(spec->dtype, name))
        return false;
    if (!convert_is_castable(spec->dtype))
        return FAIL(EINVAL, "\"%s\" would change \"%s\", which is %s; leave it out with --except",
                    patch->key, name, spec->dtype->name);
    return patch_check_floats(patch);
}

static bool differ_only_in_rows(const struct spec *a, const struct spec *b)
{
    return a->rank && a->rank == b->rank &&
           memcmp(a->shape + 1, b->shape + 1, (a->rank - 1) * sizeof *a->shape) == 0;
}

/* A saved embedding or head may have more tokens or labels, but then has no share to be weighed. */
static bool fit_whole(struct merging *merging, struct patch *patch)
{
    const char *name = merging->named[patch->position].name;
    struct spec *spec = &patch->piece;
    const struct spec *whole = &patch->parts[PART_WHOLE]->spec;
    bool replaces_rows =
        patch->kind != PATCH_ADD && !patch->rows && differ_only_in_rows(spec, whole);
    if (!replaces_rows)
        return (patch->kind != PATCH_TOKENS && spec_same_shape(spec, whole)) ||
               FAIL(EINVAL, "\"%s\" is %s, but \"%s\" is %s", patch->key, spec_label(whole).text,
                    name, spec_label(spec).text);
    uint64_t rows = (patch->kind == PATCH_TOKENS ? spec : whole)->shape[0];
    if (patch->kind == PATCH_TOKENS && !tokens_count_rows(patch, name, &rows))
        return false;
    if (rows == spec->shape[0])
        return true;
    if (*merging->recipe->weights != 1)
        return FAIL(EINVAL,
                    "\"%s\" resizes \"%s\" (%s) to %" PRIu64 " rows, which it can only at "
                    "--weight 1",
                    patch->key, name, spec_label(spec).text, rows);
    notice("the adapter resizes \"%s\" from %" PRIu64 " to %" PRIu64 " rows", name, spec->shape[0],
           rows);
    uint64_t *shape = arena_copy(&merging->arena, spec->shape, spec->rank * sizeof *shape);
    if (!shape)
        return false;
    shape[0] = rows;
    spec->shape = shape;
    merging->outcomes[patch->position].spec = *spec;
    return true;
}

/* Adds what the shapes show to a refusal. A convolution may just have groups. */
static bool blame_shapes(const struct patch *patch, const char *name, const struct spec *spec)
{
    if (spec->rank != 2 || spec_count(spec) == patch_inputs(patch) * patch_outputs(patch))
        return false;
    bool is_as_wide =
        spec->shape[1] == patch_inputs(patch) || spec->shape[1] == patch_outputs(patch);
    if (name_is(name, IS_TOKEN_TABLE) && is_as_wide)
        return FAIL_HINT("it was trained with another number of tokens, and does not hold their "
                         "rows; save it with save_embedding_layers=True");
    return FAIL_HINT("so the adapter is for another model");
}

static bool fit_factors(const struct orientations *orientations, struct patch *patch,
                        const char *name, const struct spec *spec)
{
    if (!orient_patch(orientations, patch, name, spec))
        return blame_shapes(patch, name, spec);
    enum gain_axis axis = patch_gain_axis(patch);
    const struct tensor *magnitudes = patch->parts[PART_MAGNITUDE];
    uint64_t wanted = axis == GAINS_BY_ROW ? spec->shape[0] : spec_count(spec) / spec->shape[0];
    if (axis == GAINS_NONE || spec_count(&magnitudes->spec) == wanted)
        return true;
    /* One input of a convolution has a column for each place in the kernel. */
    if (axis == GAINS_BY_COLUMN && spec_count(&magnitudes->spec) == spec->shape[1])
        return true;
    return FAIL(EINVAL, "\"%s\" is %s, which is no magnitude for each %s of \"%s\"",
                magnitudes->name, spec_label(&magnitudes->spec).text,
                (axis == GAINS_BY_ROW) == patch->transposed ? "input" : "output", name);
}

static bool is_tie(const struct plan *plan, const struct patch *patch)
{
    VEC_EACH (tie, &plan->ties.pairs)
        if (!plan_find(plan, tie->key) &&
            (ends_with(patch->name, tie->key) || ends_with(tie->key, patch->name)))
            return true;
    return false;
}

/* Plain sums for the two names of a tied tensor add up, as they do in PEFT. Nothing else does. */
static bool check_alone(const struct plan *plan, const struct patch *patch,
                        const struct patch *rival)
{
    if (!rival || rival->kind != patch->kind || rival->position != patch->position)
        return true;
    if (rival->rows && rival->first_row + rival->rows <= patch->first_row)
        return true;
    bool are_sums = patch->kind == PATCH_LOW_RANK && !patch->rows && !rival->rows &&
                    !patch->parts[PART_MAGNITUDE] && !rival->parts[PART_MAGNITUDE];
    if (are_sums && (is_tie(plan, patch) || is_tie(plan, rival)))
        return true;
    return FAIL(EINVAL, "\"%s\" and \"%s\" both lead to \"%s\"; if that is tied, untie it first",
                rival->key, patch->key, plan->tensors.items[patch->position].name);
}

static int compare_patches(const void *left, const void *right)
{
    const struct patch *a = *(struct patch *const *)left, *b = *(struct patch *const *)right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    if (a->first_row != b->first_row)
        return a->first_row < b->first_row ? -1 : 1;
    return (a > b) - (a < b);
}

struct patch **patches_in_order(const struct adapter *adapter)
{
    struct patch **order = mem_zeroed(adapter->patches.count, sizeof(struct patch *));
    if (!order)
        return NULL;
    for (size_t i = 0; i < adapter->patches.count; i++)
        order[i] = &adapter->patches.items[i];
    qsort(order, adapter->patches.count, sizeof(struct patch *), compare_patches);
    return order;
}

static bool find_piece(struct merging *merging, struct patch *patch)
{
    const struct spec *spec = &merging->outcomes[patch->position].spec;
    patch->piece = *spec;
    if (!patch->rows)
        return true;
    assert(!patch->is_stacked || spec->rank == 3);
    uint64_t rows = !spec->rank ? 0 : spec->shape[0] * (patch->is_stacked ? spec->shape[1] : 1);
    if (patch->rows > rows || patch->first_row > rows - patch->rows)
        return FAIL(EINVAL, "\"%s\" is %s, which has too few rows for \"%s\"",
                    merging->named[patch->position].name, spec_label(spec).text, patch->key);
    size_t rank = spec->rank - patch->is_stacked;
    uint64_t *shape =
        arena_copy(&merging->arena, spec->shape + patch->is_stacked, rank * sizeof *shape);
    if (!shape)
        return false;
    shape[0] = patch->rows;
    patch->piece = (struct spec){spec->dtype, shape, rank};
    return true;
}

static bool fit_patch(struct merging *merging, const struct orientations *orientations,
                      struct patch *patch)
{
    const char *name = merging->named[patch->position].name;
    if (patch->obstacle)
        return FAIL(EINVAL, "\"%s\": %s", patch->key, patch->obstacle);
    if (patch->is_new && *merging->recipe->weights <= 0)
        return FAIL(EINVAL,
                    "TARGET lacks \"%s\", which a --weight of 0 or less cannot add; leave "
                    "it out with --except",
                    name);
    if (!isfinite((float)(patch->scale * *merging->recipe->weights)))
        return FAIL(EINVAL, "the scale of \"%s\" is too large", patch->key);
    if (!find_piece(merging, patch) || !check_floats(patch, name, &patch->piece))
        return false;
    return patch->kind == PATCH_LOW_RANK ? fit_factors(orientations, patch, name, &patch->piece)
                                         : fit_whole(merging, patch);
}

/* A twin has nothing to add if TARGET lacks it, or has it as a tie. */
static bool is_redundant(const struct patch *patch, const struct plan *plan)
{
    return patch->is_twin && (patch->position == NOT_FOUND || is_tie(plan, patch));
}

/* Counters, such as a saved batch norm's, stay as all integers do. */
static bool is_counter(const struct patch *patch, const struct merging *merging)
{
    return patch->kind == PATCH_REPLACE &&
           !convert_is_castable(patch->parts[PART_WHOLE]->spec.dtype) &&
           !convert_is_castable(merging->named[patch->position].spec->dtype);
}

/* What is saved under both names of a tie goes by the choice of the one that is stored. */
static bool is_chosen(const struct patch *patch, const struct merging *merging)
{
    bool is_for_both = patch->is_shared && patch->position == merging->tie.alias;
    return merging->chosen[is_for_both ? merging->tie.stored : patch->position];
}

static void keep_chosen(struct adapter *adapter, struct merging *merging)
{
    size_t kept = 0;
    VEC_EACH (patch, &adapter->patches) {
        if (is_redundant(patch, &merging->plan))
            continue;
        if (!is_chosen(patch, merging))
            merging->result->left_out++;
        else if (is_counter(patch, merging))
            merging->result->left_alone++;
        else
            adapter->patches.items[kept++] = *patch;
    }
    adapter->patches.count = kept;
}

static void choose_patched(const struct adapter *adapter, struct merging *merging)
{
    memset(merging->chosen, 0, merging->plan.tensors.count * sizeof *merging->chosen);
    VEC_EACH (patch, &adapter->patches)
        merging->chosen[patch->position] = true;
}

bool fit_adapter(struct adapter *adapter, struct merging *merging)
{
    CLEANUP(orientations_free) struct orientations orientations = {0};
    if (!place_patches(adapter, &merging->plan, merging->model_type) ||
        !split_experts(adapter, merging))
        return FAIL_AS(ERROR_REQUEST);
    if (!survey_with_adapter(adapter, merging) || !settle_unplaced(adapter, merging) ||
        !orientations_survey(&orientations, adapter, &merging->plan))
        return false;
    keep_chosen(adapter, merging);
    if (!fit_adapter_to_ties(adapter, merging))
        return false;
    choose_patched(adapter, merging);
    if (!merging_check_dense(merging, true))
        return false;
    AUTO_FREE struct patch **order = patches_in_order(adapter);
    if (!order)
        return false;
    for (size_t i = 0; i < adapter->patches.count; i++)
        if (!check_alone(&merging->plan, order[i], i ? order[i - 1] : NULL) ||
            !fit_patch(merging, &orientations, order[i]))
            return FAIL_AS(ERROR_REQUEST);
    return true;
}
