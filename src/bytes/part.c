#include "bytes/part.h"

#include <assert.h>

#include "bytes/nibbles.h"
#include "bytes/transposed.h"
#include "bytes/weave.h"

/* The elements that the axes from `axis` on make. */
static uint64_t count_from(const struct spec *spec, size_t axis)
{
    return spec_count(&(struct spec){spec->dtype, spec->shape + axis, spec->rank - axis});
}

static bool axis_keeps_bytes_whole(const struct slice *slice, size_t axis)
{
    const struct axis_choice *choice = &slice->axes[axis];
    uint64_t unit = count_from(slice->whole, axis + 1) * slice->whole->dtype->bits;
    if (unit % 8 == 0)
        return true;
    if (unit * slice->whole->shape[axis] % 8)
        return false;
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count; run++)
        if (run->step != 1 || run->first * unit % 8 || run->count * unit % 8)
            return false;
    return true;
}

bool part_keeps_bytes_whole(const struct slice *slice)
{
    if (slice->whole->dtype->bits % 8 == 0)
        return true;
    for (size_t axis = 0; axis < slice->whole->rank; axis++)
        if (!slice_takes_axis_whole(slice, axis) && !axis_keeps_bytes_whole(slice, axis))
            return false;
    return !slice->rows;
}

/* The axes before this one have been taken already, and left `rows` rows. */
static struct bytes *take_axis(struct bytes *input, const struct slice *slice, size_t axis,
                               uint64_t rows, unsigned bits)
{
    const struct axis_choice *choice = &slice->axes[axis];
    uint64_t unit = count_from(slice->whole, axis + 1) * bits;
    AUTO_LOOM struct loom loom = {rows};
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count;
         run++) {
        struct cells cells = {run->first * unit / 8, unit / 8, run->count,
                              run->step * (int64_t)(unit / 8)};
        if (run->step == 1)
            cells = (struct cells){cells.offset, run->count * unit / 8, 1};
        if (!loom_add(&loom, input, cells))
            return NULL;
    }
    return loom_finish(&loom);
}

static void replace(struct bytes **bytes, struct bytes *next)
{
    bytes_unref(*bytes);
    *bytes = next;
}

/* The part is not empty. With `spread`, each of its elements gets a byte. */
static struct bytes *take_part(const struct part *part, bool spread)
{
    const struct slice *slice = &part->slice;
    unsigned bits = spread ? 8 : slice->whole->dtype->bits;
    struct bytes *bytes = spread ? bytes_spread(part->tensor) : bytes_ref(part->tensor);
    uint64_t rows = 1;
    for (size_t axis = 0; bytes && axis < slice->whole->rank; axis++) {
        if (!slice_takes_axis_whole(slice, axis))
            replace(&bytes, take_axis(bytes, slice, axis, rows, bits));
        rows *= slice->axes[axis].count;
    }
    struct matrix_size matrix = {slice->rows, slice->columns, bits / 8};
    if (bytes && matrix.rows)
        replace(&bytes, bytes_transposed(bytes, matrix));
    return bytes;
}

static struct bytes *join(const struct part *parts, size_t count, size_t axis, bool spread)
{
    AUTO_LOOM struct loom loom = {1};
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct spec *spec = &part->slice.part;
        if (!spec_count(spec))
            continue;
        AUTO_BYTES struct bytes *bytes = take_part(part, spread);
        if (!bytes || count == 1)
            return bytes_ref(bytes);
        loom.rows = spec_count(spec) / count_from(spec, axis);
        if (!loom_add(&loom, bytes, (struct cells){0, bytes_size(bytes) / loom.rows, 1}))
            return NULL;
    }
    return loom_finish(&loom);
}

static bool must_spread(const struct slice *slice, size_t axis)
{
    const struct spec *spec = &slice->part;
    if (!spec_count(spec))
        return false;
    return !part_keeps_bytes_whole(slice) || count_from(spec, axis) * spec->dtype->bits % 8;
}

static bool check_spreadable(const struct dtype *dtype)
{
    if (dtype->id == DTYPE_F4)
        return true;
    return FAIL(EINVAL,
                "the format does not say how %s is packed, so its elements can be moved only in "
                "whole groups of four",
                dtype->name);
}

bool part_check(const struct slice *slice)
{
    uint64_t size;
    if (!spec_size(&slice->part, &size))
        return false;
    return !must_spread(slice, 0) || check_spreadable(slice->part.dtype);
}

struct bytes *bytes_of_parts(const struct part *parts, size_t count, size_t axis)
{
    assert(count > 0);
    bool spread = false, is_odd = false;
    for (const struct part *part = parts; part < parts + count; part++) {
        spread |= must_spread(&part->slice, axis);
        is_odd ^= spec_count(&part->slice.part) % 2;
    }
    if (!spread)
        return join(parts, count, axis, false);
    if (!check_spreadable(parts->slice.part.dtype))
        return NULL;
    if (is_odd) {
        error_set(EINVAL, "an odd number of F4 elements does not fill whole bytes");
        return NULL;
    }
    AUTO_BYTES struct bytes *joined = join(parts, count, axis, true);
    return joined ? bytes_packed(joined) : NULL;
}
