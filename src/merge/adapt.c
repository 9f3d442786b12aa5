/* Copying an adapter that fits into the stage, and laying its patches over TARGET's tensors. */
#include <math.h>

#include "base/report.h"
#include "edit/copies.h"
#include "expr/cast.h"
#include "expr/excerpt.h"
#include "expr/merged.h"
#include "expr/weave.h"
#include "merge/adapter_folder.h"
#include "merge/fitting.h"
#include "merge/lycoris.h"
#include "merge/norms.h"
#include "merge/replacing.h"
#include "merge/tokens.h"
#include "tensor/convert.h"
#include "tensor/transpose.h"

/* Where a patch's parts lie among the copies, and its gains among the gains. */
struct copied {
    uint64_t parts[PATCH_PARTS], gains;
    float largest[PATCH_PARTS]; /* the magnitude of a factor's values */
    double largest_norm;        /* DoRA's; INFINITY if a gain is not finite */
};

struct adapting {
    struct merging *merging;
    const struct adapter *adapter;
    double weight;
    struct copied *copied; /* for each patch */
    struct patch **order;
    struct copies copies;
    struct copies gains; /* apart, since the copies are sealed by the time that these are known */
};

static struct copied *copied_of(const struct adapting *adapting, const struct patch *patch)
{
    return &adapting->copied[patch - adapting->adapter->patches.items];
}

static bool check_finite(const struct tensor *tensor, const char *data, float *largest)
{
    enum { BLOCK = 1024 };
    float values[BLOCK];
    const struct dtype *dtype = tensor->spec.dtype;
    uint64_t count = spec_count(&tensor->spec);
    for (uint64_t done = 0; done < count; done += BLOCK) {
        size_t part = (size_t)min_u64(count - done, BLOCK);
        bool is_finite = true;
        convert_floats(dtype, data + done * dtype_width(dtype), &dtypes[DTYPE_F32], values, part);
        for (size_t i = 0; i < part; i++) {
            is_finite &= isfinite(values[i]);
            if (fabsf(values[i]) > *largest)
                *largest = fabsf(values[i]);
        }
        if (!is_finite)
            return FAIL(EINVAL, "\"%s\" holds NaN or Inf, which would ruin the model",
                        tensor->name);
    }
    return true;
}

static char *read_factor(const struct tensor *tensor, float *largest)
{
    char *data = mem_alloc(tensor->size);
    bool is_read = data && tensor_read(tensor, data, tensor->size, 0);
    if (is_read && check_finite(tensor, data, largest))
        return data;
    error_blame(is_read ? ERROR_REQUEST : ERROR_SOURCE);
    free(data);
    return NULL;
}

/* The patches of one stack follow each other, and share one copy of it. */
static bool copy_stack(struct adapting *adapting, const struct patch *patch, enum patch_part part)
{
    const struct tensor *stack = patch->stacks[part];
    struct copied *copied = copied_of(adapting, patch);
    if (patch > adapting->adapter->patches.items && patch[-1].stacks[part] == stack) {
        copied->parts[part] = copied[-1].parts[part] - patch[-1].parts[part]->start;
        copied->largest[part] = copied[-1].largest[part];
    } else {
        AUTO_FREE char *data = read_factor(stack, &copied->largest[part]);
        if (!data || !copies_add(&adapting->copies, data, stack->size, &copied->parts[part]))
            return false;
    }
    copied->parts[part] += patch->parts[part]->start;
    return progress_add(patch->parts[part]->size);
}

/* A factor is stored the way round that its weight is, so that a run of rows needs one read. */
static bool copy_factor(struct adapting *adapting, const struct patch *patch, enum patch_part part)
{
    const struct tensor *tensor = patch->parts[part];
    bool turns = patch->form == FORM_LORA && patch->transposed != (patch->layout == FACTORS_MLX);
    AUTO_FREE char *data = read_factor(tensor, &copied_of(adapting, patch)->largest[part]);
    AUTO_FREE char *turned = data && turns ? mem_alloc(tensor->size) : NULL;
    if (!data || (turns && !turned))
        return false;
    size_t width = dtype_width(tensor->spec.dtype), rows = tensor->spec.shape[0];
    size_t pitch = tensor->size / rows;
    if (turns)
        transpose_elements(turned, rows * width,
                           (struct matrix_view){data, pitch, rows, pitch / width}, width);
    if (!copies_add(&adapting->copies, turns ? turned : data, tensor->size,
                    &copied_of(adapting, patch)->parts[part]))
        return false;
    return progress_add(tensor->size);
}

static bool copy_patch(struct adapting *adapting, const struct patch *patch)
{
    if (patch->stacks[PART_DOWN])
        return copy_stack(adapting, patch, PART_DOWN) && copy_stack(adapting, patch, PART_UP);
    if (patch->kind != PATCH_LOW_RANK)
        return copies_add_tensor(&adapting->copies, patch->parts[PART_WHOLE],
                                 &copied_of(adapting, patch)->parts[PART_WHOLE]);
    for (enum patch_part part = 0; part < PATCH_PARTS; part++)
        if (patch->parts[part] && part_is_factor(part) && !copy_factor(adapting, patch, part))
            return false;
    return true;
}

static bool copy_patches(struct adapting *adapting)
{
    uint64_t total = 0;
    VEC_EACH (patch, &adapting->adapter->patches)
        for (enum patch_part part = 0; part < PATCH_PARTS; part++)
            if (patch->parts[part] && (part_is_factor(part) || part == PART_WHOLE))
                total += patch->parts[part]->size;
    bool ok = true;
    progress_begin("copying the adapter", total);
    VEC_EACH (patch, &adapting->adapter->patches)
        ok = ok && copy_patch(adapting, patch);
    progress_end();
    return ok && copies_finish(&adapting->copies);
}

static struct expr *expr_of_part(const struct adapting *adapting, const struct patch *patch,
                                 enum patch_part part)
{
    return copies_bytes(&adapting->copies, copied_of(adapting, patch)->parts[part],
                        patch->parts[part]->size);
}

/* Where its run of rows lies in the tensor. */
static struct cells run_of(const struct patch *patch)
{
    uint64_t size = spec_count(&patch->piece) * dtype_width(patch->piece.dtype);
    return (struct cells){size / patch->rows * patch->first_row, size, 1};
}

/* What it changes, as that is by now. */
static struct expr *piece_of(const struct adapting *adapting, const struct patch *patch)
{
    AUTO_EXPR struct expr *whole = merging_bytes(adapting->merging, patch->position);
    if (!whole || !patch->rows)
        return expr_ref(whole);
    return expr_excerpt(whole, run_of(patch).offset, run_of(patch).size);
}

static struct expr *cast_whole(const struct adapting *adapting, const struct patch *patch)
{
    const struct dtype *own = patch->piece.dtype, *given = patch->parts[PART_WHOLE]->spec.dtype;
    AUTO_EXPR struct expr *whole = expr_of_part(adapting, patch, PART_WHOLE);
    return !whole || given == own ? expr_ref(whole) : expr_cast(whole, given, own);
}

/* Takes over the reference to `before`. */
static struct expr *blend_whole(const struct adapting *adapting, const struct patch *patch,
                                struct expr *before)
{
    AUTO_EXPR struct expr *own = before;
    AUTO_EXPR struct expr *whole = expr_of_part(adapting, patch, PART_WHOLE);
    bool replaces = patch->kind != PATCH_ADD;
    struct blend_term terms[] = {
        {patch->piece.dtype, replaces ? 1 - adapting->weight : 1},
        {patch->parts[PART_WHOLE]->spec.dtype, adapting->weight * patch->scale}};
    struct blend blend = {replaces ? BLEND_MEAN : BLEND_SUM, terms, 2};
    return own && whole ? expr_blended(&blend, (struct expr *[]){own, whole}) : NULL;
}

static struct expr *with_whole(const struct adapting *adapting, const struct patch *patch)
{
    if (patch->is_new || (patch->kind == PATCH_REPLACE && adapting->weight == 1))
        return cast_whole(adapting, patch);
    return blend_whole(adapting, patch, piece_of(adapting, patch));
}

static struct expr *with_tokens(const struct adapting *adapting, const struct patch *patch)
{
    AUTO_EXPR struct expr *table = piece_of(adapting, patch);
    if (!table)
        return NULL;
    AUTO_EXPR struct expr *rows = adapting->weight == 1
                                      ? cast_whole(adapting, patch)
                                      : blend_whole(adapting, patch, tokens_gather(patch, table));
    return rows ? tokens_spread(patch, table, rows) : NULL;
}

static struct product product_of(const struct patch *patch)
{
    const struct spec *spec = &patch->piece;
    return (struct product){spec->dtype, spec_count(spec) / spec->shape[0], patch->rank,
                            (float)patch->scale};
}

static struct expr *add_lycoris(const struct adapting *adapting, const struct patch *patch,
                                struct product product, struct expr *matrix, struct expr *gains)
{
    struct expr *parts[PATCH_PARTS] = {0};
    bool ok = true;
    for (enum patch_part part = 0; ok && part < PATCH_PARTS; part++)
        if (patch->parts[part] && part_is_factor(part))
            ok = (parts[part] = expr_of_part(adapting, patch, part));
    struct expr *sum = ok ? lycoris_add(patch, parts, product, matrix, gains) : NULL;
    for (enum patch_part part = 0; part < PATCH_PARTS; part++)
        expr_unref(parts[part]);
    return sum;
}

static struct expr *add_product(const struct adapting *adapting, const struct patch *patch,
                                struct product product, struct expr *matrix, struct expr *gains)
{
    if (patch->form != FORM_LORA)
        return add_lycoris(adapting, patch, product, matrix, gains);
    enum patch_part left_part = patch->transposed ? PART_DOWN : PART_UP;
    enum patch_part right_part = patch->transposed ? PART_UP : PART_DOWN;
    AUTO_EXPR struct expr *left = expr_of_part(adapting, patch, left_part);
    AUTO_EXPR struct expr *right = expr_of_part(adapting, patch, right_part);
    if (!matrix || !left || !right)
        return NULL;
    struct low_rank low_rank = {product, patch->parts[left_part]->spec.dtype,
                                patch->parts[right_part]->spec.dtype};
    return expr_low_rank(&low_rank, (struct expr *[]){matrix, left, right, gains});
}

static size_t count_gains(const struct patch *patch)
{
    return patch_gain_axis(patch) == GAINS_BY_ROW ? patch->piece.shape[0]
                                                  : product_of(patch).columns;
}

/* DoRA's change is all that differs from W, so the weight goes into the gains and not the sum. */
static struct expr *with_factors(const struct adapting *adapting, const struct patch *patch)
{
    struct product product = product_of(patch);
    AUTO_EXPR struct expr *before = piece_of(adapting, patch);
    AUTO_EXPR struct expr *gains = NULL;
    product.axis = patch_gain_axis(patch);
    if (product.axis == GAINS_NONE) {
        product.scale = (float)(patch->scale * adapting->weight);
    } else {
        uint64_t size = count_gains(patch) * sizeof(float);
        product.keep = (float)(1 - adapting->weight);
        if (!(gains = copies_bytes(&adapting->gains, copied_of(adapting, patch)->gains, size)))
            return NULL;
    }
    return add_product(adapting, patch, product, before, gains);
}

static double *norms_of_sum(const struct adapting *adapting, const struct patch *patch)
{
    struct product product = product_of(patch);
    AUTO_EXPR struct expr *before = piece_of(adapting, patch);
    AUTO_EXPR struct expr *wide =
        before ? expr_cast(before, product.dtype, &dtypes[DTYPE_F32]) : NULL;
    product.dtype = &dtypes[DTYPE_F32];
    AUTO_EXPR struct expr *sum = add_product(adapting, patch, product, wide, NULL);
    return sum ? measure_norms(sum, product.columns, patch_gain_axis(patch)) : NULL;
}

static double joint_norm(const double *norms, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += norms[i] * norms[i];
    return count == 1 ? *norms : sqrt(sum);
}

static bool store_gains(struct adapting *adapting, const struct patch *patch)
{
    const struct dtype *dtype = patch->parts[PART_MAGNITUDE]->spec.dtype;
    struct copied *copied = copied_of(adapting, patch);
    /* The columns of a kernel share their input's magnitude. */
    size_t count = count_gains(patch);
    size_t sharers = count / spec_count(&patch->parts[PART_MAGNITUDE]->spec);
    AUTO_FREE char *magnitudes =
        read_factor(patch->parts[PART_MAGNITUDE], &copied->largest[PART_MAGNITUDE]);
    AUTO_FREE double *norms = magnitudes ? norms_of_sum(adapting, patch) : NULL;
    AUTO_FREE float *gains = norms ? mem_alloc(count * sizeof *gains) : NULL;
    if (!gains)
        return false;
    for (size_t first = 0; first < count; first += sharers) {
        float magnitude;
        convert_floats(dtype, magnitudes + first / sharers * dtype_width(dtype), &dtypes[DTYPE_F32],
                       &magnitude, 1);
        /* A row of zeros has no direction to be stretched in. */
        double norm = joint_norm(norms + first, sharers);
        float gain = norm == 0 ? 0 : (float)(adapting->weight * magnitude / norm);
        copied->largest_norm = isfinite(gain) ? fmax(copied->largest_norm, norm) : INFINITY;
        for (size_t i = 0; i < sharers; i++)
            gains[first + i] = gain;
    }
    return copies_add(&adapting->gains, gains, count * sizeof *gains, &copied->gains);
}

static bool store_all_gains(struct adapting *adapting)
{
    uint64_t total = 0;
    VEC_EACH (patch, &adapting->adapter->patches)
        if (patch->parts[PART_MAGNITUDE])
            total += patch_inputs(patch) * patch_outputs(patch) * sizeof(float);
    bool ok = true;
    progress_begin("measuring norms", total);
    VEC_EACH (patch, &adapting->adapter->patches)
        if (ok && patch->parts[PART_MAGNITUDE])
            ok = store_gains(adapting, patch);
    progress_end();
    return ok && copies_finish(&adapting->gains);
}

/* Whether the factors alone show that no value can overflow, as they do for most adapters. */
static bool is_safe(const struct adapting *adapting, const struct patch *patch)
{
    const struct dtype *dtype = patch->piece.dtype;
    const struct copied *copied = copied_of(adapting, patch);
    if (patch->kind != PATCH_LOW_RANK || dtype->bits < 16)
        return false;
    double product = (double)patch->rank * copied->largest[PART_DOWN] * copied->largest[PART_UP];
    if (patch->form != FORM_LORA)
        product = lycoris_bound(patch, copied->largest);
    double change = fabs(patch->scale) * product, weight = fabs(adapting->weight);
    if (patch->parts[PART_MAGNITUDE])
        return merging_fits((1 + weight) * (copied->largest_norm + change) +
                                weight * copied->largest[PART_MAGNITUDE],
                            dtype);
    /* Less than half of the last step cannot lift even the largest value out of the range. */
    return fmax(weight * change, product) < 1e30 &&
           (dtype->id != DTYPE_F16 || weight * change < 15);
}

static struct expr *patched(const struct adapting *adapting, const struct patch *patch)
{
    bool is_base = false;
    if (patch->kind == PATCH_REPLACE && !patch->is_new &&
        !replacing_judge(adapting->merging, adapting->adapter, patch, &is_base))
        return NULL;
    if (!is_safe(adapting, patch))
        adapting->merging->outcomes[patch->position].may_be_ruined = true;
    if (is_base)
        return piece_of(adapting, patch);
    if (patch->kind == PATCH_TOKENS)
        return with_tokens(adapting, patch);
    return (patch->kind == PATCH_LOW_RANK ? with_factors : with_whole)(adapting, patch);
}

/* Takes over the reference. */
static bool join(struct weave_builder *joined, struct expr *run)
{
    AUTO_EXPR struct expr *own = run;
    return own && weave_add(joined, own, (struct cells){0, expr_size(own), 1});
}

/* An excerpt keeps the runs of an earlier merge apart from those of this one. */
static bool join_unchanged(struct weave_builder *joined, struct expr *whole, uint64_t end)
{
    uint64_t start = joined->row_size;
    return start == end || join(joined, expr_excerpt(whole, start, end - start));
}

static struct expr *patched_in_runs(const struct adapting *adapting, struct patch *const *patches,
                                    size_t count)
{
    AUTO_WEAVE_BUILDER struct weave_builder joined = {1};
    AUTO_EXPR struct expr *whole = merging_bytes(adapting->merging, patches[0]->position);
    if (!whole)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!join_unchanged(&joined, whole, run_of(patches[i]).offset) ||
            !join(&joined, patched(adapting, patches[i])))
            return NULL;
    return join_unchanged(&joined, whole, expr_size(whole)) ? weave_finish(&joined) : NULL;
}

static bool apply_kind(struct adapting *adapting, enum patch_kind kind)
{
    struct patch *const *order = adapting->order;
    size_t total = adapting->adapter->patches.count;
    for (size_t first = 0, end; first < total; first = end) {
        const struct patch *patch = order[first];
        end = first + 1;
        if (patch->kind != kind)
            continue;
        while (patch->rows && end < total && order[end]->kind == kind &&
               order[end]->position == patch->position)
            end++;
        struct expr *bytes = patch->rows ? patched_in_runs(adapting, order + first, end - first)
                                         : patched(adapting, patch);
        if (!merging_set(adapting->merging, patch->position, bytes))
            return false;
        adapting->merging->outcomes[patch->position].part =
            patch->rows ? expr_merged_run(bytes) : NULL;
    }
    return true;
}

static bool apply_patches(struct adapting *adapting)
{
    if (!copy_patches(adapting) || !apply_kind(adapting, PATCH_REPLACE) ||
        !apply_kind(adapting, PATCH_TOKENS))
        return false;
    if (!store_all_gains(adapting) || !apply_kind(adapting, PATCH_LOW_RANK))
        return false;
    return apply_kind(adapting, PATCH_ADD);
}

bool merge_adapter(struct merging *merging)
{
    /* The options, such as a key, are meant for models. */
    const char *path = merging->recipe->inputs.items[0];
    AUTO_ADAPTER struct adapter adapter = {merging_open(merging, path, (struct source_options){0})};
    if (!adapter.source)
        return false;
    if (!adapter_read(&adapter))
        return FAIL_AS(last_error()->code == ENOTSUP ? ERROR_REQUEST : ERROR_SOURCE);
    if (!fit_adapter(&adapter, merging) ||
        !adapter_check_scale(&adapter, merging->recipe->has_weights) ||
        !adapter_survey_folder(merging, &adapter))
        return false;
    if (merging->dry_run)
        return true;
    AUTO_FREE struct copied *copied = mem_zeroed(adapter.patches.count, sizeof *copied);
    AUTO_FREE struct patch **order = patches_in_order(&adapter);
    struct adapting adapting = {merging, &adapter, *merging->recipe->weights, copied, order};
    adapting.copies = adapting.gains = (struct copies){{merging->ws}};
    bool ok = copied && order && apply_patches(&adapting);
    copies_free(&adapting.copies);
    copies_free(&adapting.gains);
    return ok;
}
