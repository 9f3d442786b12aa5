#include "quant/scheme.h"

#include <stdio.h>

#include "quant/plane.h"

#define STATE_LIMIT MIB

const struct tensor *find_beside(const struct finding *finding, const char *ending)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s%s", finding->stem, ending);
    return model_find(finding->model, name);
}

const struct tensor *take(struct finding *finding, const char *ending)
{
    const struct tensor *tensor = find_beside(finding, ending);
    if (!tensor)
        return NULL;
    finding->taken[model_position(finding->model, tensor)] = true;
    finding->owners[model_position(finding->model, tensor)] =
        model_position(finding->model, finding->codes);
    return tensor;
}

const struct tensor *take_needed(struct finding *finding, const char *ending)
{
    const struct tensor *tensor = take(finding, ending);
    if (!tensor)
        error_set(EINVAL, "\"%.300s%s\" is missing", finding->stem, ending);
    return tensor;
}

const char *module_name(struct finding *finding)
{
    return arena_copy(finding->arena, finding->stem,
                      strlen(finding->stem) - ends_with(finding->stem, "."));
}

bool name_dense(struct finding *finding, const char *ending)
{
    finding->group.name = arena_printf(finding->arena, "%s%s", finding->stem, ending);
    return finding->group.name;
}

bool misfit(const struct tensor *tensor)
{
    return FAIL(EINVAL, "\"%.300s\" is %s, which does not fit the rest of its group or the config",
                tensor->name, spec_label(&tensor->spec).text);
}

bool expect(const struct tensor *tensor, enum dtype_id dtype, size_t rank)
{
    return (tensor->spec.dtype->id == dtype && tensor->spec.rank == rank) || misfit(tensor);
}

bool expect_floats(const struct tensor *tensor, uint64_t count)
{
    const struct dtype *dtype = tensor->spec.dtype;
    return (is_plane_float(dtype) && dtype->bits > 8 && spec_count(&tensor->spec) == count) ||
           misfit(tensor);
}

bool read_settings_in(const struct tensor *tensor, struct settings *settings)
{
    size_t size = (size_t)tensor->size;
    if (tensor->spec.dtype->id != DTYPE_U8 || !size || tensor->size > STATE_LIMIT)
        return misfit(tensor);
    char *text = arena_alloc(&settings->arena, size);
    if (!text || !tensor_read(tensor, text, size, 0))
        return false;
    return settings_read(settings, (struct json_span){text, size}) ||
           FAIL_IN("\"%.300s\"", tensor->name);
}

uint64_t axis_from_end(const struct tensor *tensor, size_t axis)
{
    return axis < tensor->spec.rank ? tensor->spec.shape[tensor->spec.rank - 1 - axis] : 1;
}

bool set_shape(struct finding *finding, const uint64_t *shape, size_t rank)
{
    struct group *group = &finding->group;
    struct spec spec = {group->spec.dtype, shape, rank};
    uint64_t size;
    if (!spec_size(&spec, &size) || !size)
        return misfit(finding->codes);
    const struct spec *copy = spec_copy(&spec, finding->arena);
    if (!copy)
        return false;
    group->spec = *copy;
    group->columns = rank > 0 ? shape[rank - 1] : 1;
    group->rows = rank > 1 ? shape[rank - 2] : 1;
    group->matrices = spec_count(copy) / group->columns / group->rows;
    return true;
}

bool set_shape_by_codes(struct finding *finding, uint64_t columns)
{
    const struct spec *codes = &finding->codes->spec;
    if (!codes->rank)
        return misfit(finding->codes);
    AUTO_FREE uint64_t *shape = mem_alloc(codes->rank * sizeof *shape);
    if (!shape)
        return false;
    memcpy(shape, codes->shape, codes->rank * sizeof *shape);
    shape[codes->rank - 1] = columns;
    return set_shape(finding, shape, codes->rank);
}

struct plane plane_of(const struct tensor *tensor)
{
    return (struct plane){tensor, tensor->spec.dtype, tensor->spec.dtype->bits};
}

struct plane plane_of_scales(const struct tensor *tensor)
{
    struct plane plane = plane_of(tensor);
    if (plane.dtype->id == DTYPE_U8)
        plane.dtype = &dtypes[DTYPE_F8_E8M0];
    return plane;
}

struct plane plane_of_fields(const struct tensor *tensor, uint64_t bits)
{
    return (struct plane){tensor, &dtypes[DTYPE_U8], (unsigned)bits};
}

bool describe_scaled_blocks(struct finding *finding, uint64_t rows, uint64_t columns)
{
    struct group *group = &finding->group;
    const struct spec *codes = &finding->codes->spec;
    group->codes = plane_of(finding->codes);
    group->scales = plane_of_scales(finding->scales);
    group->block_rows = rows;
    group->block_columns = columns;
    if (codes->dtype->bits != 8 || !(is_plane_float(codes->dtype) || codes->dtype->id == DTYPE_I8))
        return misfit(finding->codes);
    return set_shape(finding, codes->shape, codes->rank);
}

bool describe_scaled_rows(struct finding *finding)
{
    struct group *group = &finding->group;
    const struct spec *codes = &finding->codes->spec, *scales = &finding->scales->spec;
    if (!describe_scaled_blocks(finding, 1, WHOLE_AXIS))
        return false;
    size_t leading = scales->rank;
    while (leading && scales->shape[leading - 1] == 1)
        leading--;
    for (size_t i = 0; i < leading; i++)
        if (i + 1 >= codes->rank || scales->shape[i] != codes->shape[i])
            return misfit(finding->scales);
    group->matrices = 1;
    group->rows = spec_count(scales);
    group->columns = spec_count(codes) / group->rows;
    group->is_refolded = true;
    return true;
}

bool describe_fp4(struct finding *finding, uint64_t block)
{
    struct group *group = &finding->group;
    const struct dtype *stored = finding->codes->spec.dtype;
    group->codes = (struct plane){finding->codes, &dtypes[DTYPE_F4], 4};
    group->scales = plane_of_scales(finding->scales);
    group->block_rows = 1;
    group->block_columns = block;
    if (!is_byte(stored))
        return misfit(finding->codes);
    return set_shape_by_codes(finding, 2 * axis_from_end(finding->codes, 0));
}

bool describe_nvfp4(struct finding *finding, const char *outer_ending)
{
    struct group *group = &finding->group;
    const struct tensor *outer = take_needed(finding, outer_ending);
    if (!outer || !describe_fp4(finding, 16))
        return false;
    if (finding->scales->spec.dtype->id == DTYPE_U8)
        group->scales.dtype = &dtypes[DTYPE_F8_E4M3];
    group->outer = (struct outer_scales){outer, .block = WHOLE_AXIS};
    return expect_floats(outer, spec_count(&outer->spec) == 1 ? 1 : group->matrices);
}

bool set_indices(struct finding *finding, const struct tensor *indices)
{
    enum { AT_ONCE = 1 << 16 };
    struct group *group = &finding->group;
    uint64_t blocks = group_blocks_across(group);
    if (!expect(indices, DTYPE_I32, 1))
        return false;
    if (indices->spec.shape[0] != group->columns || blocks > INDEXED_BLOCKS_LIMIT)
        return misfit(indices);
    for (uint64_t first = 0; finding->thorough && first < group->columns; first += AT_ONCE) {
        size_t count = (size_t)min_u64(group->columns - first, AT_ONCE);
        AUTO_FREE uint32_t *values = read_indices(indices, first, count);
        if (!values)
            return false;
        for (size_t i = 0; i < count; i++) {
            if (values[i] >= blocks)
                return FAIL(EINVAL,
                            "\"%.300s\" names group %" PRId32 ", but there are only %" PRIu64,
                            indices->name, (int32_t)values[i], blocks);
            if (values[i] != (first + i) / group->block_columns)
                group->indices = indices;
        }
    }
    return true;
}

static bool has_usable_dtype(const struct group *group, const struct plane *plane)
{
    const struct dtype *stored = plane->tensor->spec.dtype, *dtype = plane->dtype;
    if (stored->bits < 8 || stored->bits > 32)
        return false;
    if (plane == &group->codes || is_plane_float(dtype))
        return true;
    bool may_be_integer = plane == &group->zeros || group->outer.codebook;
    return may_be_integer && is_byte(dtype);
}

/* The right size alone would let a transposed grid pass. */
static bool has_right_axes(const struct group *group, const struct plane *plane)
{
    const struct tensor *tensor = plane->tensor;
    uint64_t width = plane->stream_size / dtype_width(tensor->spec.dtype);
    if (group->is_refolded || plane == &group->codes || plane->tiled)
        return true;
    if (tensor->spec.rank < 2)
        return width == 1 || plane->streams == 1;
    return axis_from_end(tensor, 0) == (plane->woven ? plane->streams : width) &&
           axis_from_end(tensor, 1) == (plane->woven ? width : plane->streams);
}

static bool fit(const struct group *group, struct plane *plane, uint64_t rows, uint64_t columns)
{
    if (!plane->tensor)
        return true;
    if (!has_usable_dtype(group, plane) || !plane_fit(plane, group->matrices, rows, columns))
        return misfit(plane->tensor);
    return has_right_axes(group, plane) || misfit(plane->tensor);
}

bool group_transpose(struct group *group, struct arena *arena)
{
    uint64_t shape[] = {group->spec.shape[1], group->spec.shape[0]};
    group->spec.shape = arena_copy(arena, shape, sizeof shape);
    group->is_transposed = true;
    return group->spec.shape;
}

bool group_fit(struct group *group)
{
    uint64_t down = div_round_up(group->rows, group->block_rows);
    uint64_t across = group_blocks_across(group);
    return fit(group, &group->codes, group->rows, group->columns) &&
           fit(group, &group->scales, down, across) && fit(group, &group->zeros, down, across) &&
           fit(group, &group->biases, down, across);
}
