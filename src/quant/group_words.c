#include "quant/group_words.h"

#include "quant/plane.h"

#define MULTIPLIES "multiplies"

/* One list of the words serves both ways: each function writes its value, or else reads one. */
struct words {
    struct buf *out;
    struct record *in;
};

static uint64_t number(struct words words, uint64_t value)
{
    if (words.in)
        return record_next_number(words.in);
    record_number(words.out, value);
    return value;
}

static float real(struct words words, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (uint32_t)number(words, bits);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

static const struct dtype *dtype(struct words words, const struct dtype *value)
{
    if (!words.in) {
        record_word(words.out, value->name);
        return value;
    }
    value = dtype_find(record_next_word(words.in));
    words.in->malformed |= !value;
    return value ? value : &dtypes[DTYPE_U8];
}

static void pass_plane(struct words words, struct plane *plane)
{
    if (!plane->tensor)
        return;
    plane->dtype = dtype(words, plane->dtype);
    plane->bits = (unsigned)number(words, plane->bits);
    plane->order = (enum field_order)number(words, plane->order);
    plane->by_column = number(words, plane->by_column);
    plane->woven = number(words, plane->woven);
    plane->tiled = number(words, plane->tiled);
    plane->less_one = number(words, plane->less_one);
    plane->streams = number(words, plane->streams);
    plane->stream_size = number(words, plane->stream_size);
}

static void pass_group(struct words words, struct group *group, struct tensor *tensors)
{
    for (size_t i = 0; i < GROUP_TENSORS; i++) {
        const struct tensor **tensor = group_tensor(group, i);
        if (!number(words, *tensor != NULL))
            continue;
        tensors[i] = *tensor ? **tensor : (struct tensor){""};
        tensors[i].spec.dtype = dtype(words, tensors[i].spec.dtype);
        tensors[i].start = number(words, tensors[i].start);
        tensors[i].size = number(words, tensors[i].size);
        *tensor = &tensors[i];
    }
    group->spec.dtype = dtype(words, group->spec.dtype);
    group->matrices = number(words, group->matrices);
    group->rows = number(words, group->rows);
    group->columns = number(words, group->columns);
    group->block_rows = number(words, group->block_rows);
    group->block_columns = number(words, group->block_columns);
    group->zero = real(words, group->zero);
    group->factor = real(words, group->factor);
    group->divides = number(words, group->divides);
    group->outer.block = number(words, group->outer.block);
    group->outer.divides = number(words, group->outer.divides);
    group->outer.offset = real(words, group->outer.offset);
    pass_plane(words, &group->codes);
    pass_plane(words, &group->scales);
    pass_plane(words, &group->zeros);
    pass_plane(words, &group->biases);
}

void group_describe(const struct group *group, struct buf *record)
{
    struct group copy = *group;
    struct tensor tensors[GROUP_TENSORS];
    /* It comes first, so that a release that does not know it refuses the record. */
    if (group->divisors_multiply)
        record_word(record, MULTIPLIES);
    pass_group((struct words){record}, &copy, tensors);
}

bool group_restore(struct group *group, struct tensor tensors[static GROUP_TENSORS],
                   const struct stored_expr *stored)
{
    size_t count = 0;
    *group = (struct group){0};
    if (record_has_more(stored->words) && starts_with(stored->words->rest, MULTIPLIES " "))
        group->divisors_multiply = record_next_word(stored->words);
    pass_group((struct words){.in = stored->words}, group, tensors);
    bool is_sound = !stored->words->malformed;
    for (size_t i = 0; is_sound && i < GROUP_TENSORS; i++) {
        uint64_t end;
        if (!*group_tensor(group, i))
            continue;
        tensors[i].expr = count < stored->input_count ? stored->inputs[count++] : NULL;
        is_sound = tensors[i].expr && add_u64(tensors[i].start, tensors[i].size, &end) &&
                   end <= expr_size(tensors[i].expr);
    }
    return (is_sound && count == stored->input_count) ||
           FAIL(EINVAL, "a malformed quantised weight");
}

/* One that is absent passes. */
static bool has_floats(const struct tensor *tensor, uint64_t count)
{
    return !tensor || (is_plane_float(tensor->spec.dtype) && tensor_count(tensor) >= count);
}

static bool has_codes(const struct group *group)
{
    const struct plane *codes = &group->codes;
    if (!codes->tensor || codes->bits > 8 || codes->tiled ||
        !plane_covers(codes, group->matrices, group->rows, group->columns))
        return false;
    if (!is_byte(codes->dtype) && !is_plane_float(codes->dtype) && codes->dtype->id != DTYPE_F4)
        return false;
    bool fills_words = codes->tensor->spec.dtype->bits == 32 || group->rows % 8 == 0;
    if (codes->by_column &&
        (codes->bits != 4 || codes->order == HIGH_FIRST || codes->woven || !fills_words))
        return false;
    return !group->codebook || (codes->bits == 4 && has_floats(group->codebook, 16));
}

/* One that is absent passes. */
static bool has_grid(const struct group *group, const struct plane *plane)
{
    if (!plane->tensor)
        return true;
    bool is_usable = is_byte(plane->dtype) || (is_plane_float(plane->dtype) &&
                                               plane->bits == plane->tensor->spec.dtype->bits);
    uint64_t down = div_round_up(group->rows, group->block_rows);
    return is_usable && plane_covers(plane, group->matrices, down, group_blocks_across(group));
}

static bool has_outer_scales(const struct group *group)
{
    const struct outer_scales *outer = &group->outer;
    if (!outer->tensor)
        return true;
    if (!outer->block || !has_floats(outer->tensor, 1) || !has_floats(outer->codebook, 256) ||
        (outer->codebook && group->scales.dtype->id != DTYPE_U8))
        return false;
    uint64_t last_matrix = tensor_count(outer->tensor) > 1 ? group->matrices - 1 : 0;
    return has_floats(outer->tensor,
                      last_matrix + div_round_up(group_blocks_across(group), outer->block));
}

static bool has_indices(const struct group *group)
{
    const struct tensor *indices = group->indices;
    return !indices ||
           (indices->spec.dtype->id == DTYPE_I32 && tensor_count(indices) >= group->columns &&
            group_blocks_across(group) <= INDEXED_BLOCKS_LIMIT);
}

bool group_check_readable(const struct group *group, uint64_t *size)
{
    uint64_t shape[] = {group->matrices, group->rows, group->columns};
    bool has_sizes =
        is_dense_dtype(group->spec.dtype) && group->block_rows && group->block_columns &&
        spec_size(&(struct spec){group->spec.dtype, shape, COUNT_OF(shape)}, size) && *size;
    bool has_planes = has_sizes && has_codes(group) && group->scales.tensor &&
                      has_grid(group, &group->scales) && has_grid(group, &group->zeros) &&
                      has_grid(group, &group->biases);
    if (has_planes && has_outer_scales(group) && has_indices(group) &&
        has_floats(group->divisors, group->columns))
        return true;
    return FAIL(EINVAL, "the tensors of a quantised weight do not fit each other");
}
