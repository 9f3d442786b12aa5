#include "format/quant/dense.h"

#include "format/quant/config.h"
#include "format/quant/experts.h"
#include "format/quant/range.h"
#include "format/quant/survey.h"
#include "format/quant/transposed.h"

struct dense {
    struct survey survey;
    struct tensor *stored; /* the source's former tensors, which the groups point into */
    enum range { RANGE_UNKNOWN, RANGE_FITS, RANGE_OVERFLOWS } * ranges; /* for each group */
};

static bool replace_tensors(struct source *source, struct dense *dense)
{
    size_t stored_count = source->tensors.count, count = 0, next = 0;
    struct tensor *tensors = mem_zeroed(stored_count, sizeof *tensors);
    if (!tensors)
        return false;
    dense->stored = source->tensors.items;
    for (size_t i = 0; i < stored_count; i++) {
        const struct tensor *stored = &dense->stored[i];
        const struct group *group = dense->survey.groups.items + next;
        if (!dense->survey.taken[i]) {
            tensors[count++] = *stored;
            continue;
        }
        source->shards.items[stored->shard].damaged = true;
        if (next == dense->survey.groups.count || group->codes.tensor != stored)
            continue;
        /* It takes the place of its codes, which orders it in an output. */
        uint64_t size = spec_count(&group->spec) * dtype_width(group->spec.dtype);
        tensors[count++] = (struct tensor){group->name, group->spec,    stored->offset,
                                           size,        .group = group, .shard = stored->shard};
        next++;
    }
    source->tensors.items = tensors;
    source->tensors.count = count;
    map_free(&source->by_name);
    for (size_t i = 0; i < count; i++) {
        uint32_t twin;
        if (!map_add(&source->by_name, tensors[i].name, i, &twin))
            return false;
        if (twin != NOT_FOUND)
            return FAIL(EINVAL, "two groups of tensors stand for \"%.300s\"", tensors[i].name);
    }
    return true;
}

static bool is_marker(const struct pair *pair)
{
    return str_eq(pair->key, COMFY_METADATA_KEY) || str_eq(pair->key, SETTINGS_KEY);
}

static bool drop_marker(struct metadata *metadata)
{
    struct metadata rest = {0};
    bool ok = true;
    VEC_EACH (pair, &metadata->pairs)
        if (ok && !is_marker(pair))
            ok = metadata_set(&rest, pair->key, pair->value);
    metadata_free(metadata);
    *metadata = rest;
    return ok;
}

static bool drop_markers(struct source *source)
{
    VEC_EACH (shard, &source->shards) {
        if (!metadata_get(&shard->metadata, COMFY_METADATA_KEY) &&
            !metadata_get(&shard->metadata, SETTINGS_KEY))
            continue;
        shard->damaged = true;
        if (!drop_marker(&shard->metadata))
            return false;
    }
    if (source->index || source->shards.count > 1)
        return drop_marker(&source->metadata);
    source->metadata = source->shards.items[0].metadata;
    return true;
}

static bool fail_to_dequantise(const struct source *source)
{
    if (source->fault_counts[FAULT_DATA_MISSING])
        error_append("the model is incomplete, so download it again");
    else if (last_error()->code == EINVAL)
        error_append("without -o dequantize its tensors show as they are stored");
    return FAIL_IN("cannot dequantise %s", source->path);
}

bool dense_replace_groups(struct source *source, struct source_options options)
{
    struct dense *dense = mem_zeroed(1, sizeof *dense);
    if (!dense)
        return false;
    bool surveyed = survey_source(&dense->survey, source, options.dense_dtype,
                                  options.unrefined ? SURVEY_UNREFINED : SURVEY_THOROUGH);
    if (!surveyed || !dense->survey.groups.count) {
        dense_free(dense);
        return surveyed || fail_to_dequantise(source);
    }
    source->dense = dense;
    source->index_damaged = true;
    if (!(dense->ranges = mem_zeroed(dense->survey.groups.count, sizeof *dense->ranges)))
        return false;
    if (!replace_tensors(source, dense) || !drop_markers(source))
        return fail_to_dequantise(source);
    return true;
}

static void forget(const struct group *group)
{
    group_forget(group);
    transposed_forget(group);
    for (size_t i = 0; i < group->piece_count; i++)
        forget(&group->pieces[i]);
}

void dense_free(struct dense *dense)
{
    if (!dense)
        return;
    VEC_EACH (group, &dense->survey.groups)
        forget(group);
    survey_free(&dense->survey);
    free(dense->stored);
    free(dense->ranges);
    free(dense);
}

bool dense_read(const struct tensor *tensor, void *data, size_t size, uint64_t offset)
{
    if (tensor->group->pieces)
        return experts_read(tensor->group, data, size, offset);
    if (tensor->group->is_transposed)
        return transposed_read(tensor->group, data, size, offset);
    return group_read(tensor->group, data, size, offset);
}

bool dense_overflows(const struct tensor *tensor, bool *overflows)
{
    struct dense *dense = tensor->group->source->dense;
    enum range *known = &dense->ranges[tensor->group - dense->survey.groups.items];
    *overflows = *known == RANGE_OVERFLOWS;
    if (*known == RANGE_UNKNOWN && !range_is_passed(tensor->group, overflows))
        return false;
    *known = *overflows ? RANGE_OVERFLOWS : RANGE_FITS;
    return true;
}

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

void buf_dense_recipe(struct buf *out, const struct tensor *tensor)
{
    const struct group *group = tensor->group;
    buf_recipe(out, group);
    for (size_t i = 0; i < group->piece_count; i++)
        buf_recipe(out, &group->pieces[i]);
}
