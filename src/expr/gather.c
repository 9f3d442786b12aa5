/*
 * A range of elements is cut into boxes, and each box is halved until its bytes fit a buffer that
 * stays in the processor's cache. They are read in the file's order and copied out in row-major
 * order, so that a transpose costs a read per column of the range, not one per element.
 */
#include "expr/gather.h"

#include "expr/cells.h"

/* Reading across a gap this long costs about as much as another system call. */
#define GAP_LIMIT (2 * KIB)
/* Keeps runs of a power of two from competing for the same cache lines. */
enum { RUN_PADDING = 64 };

struct side {
    uint64_t count;
    uint64_t in_file, in_buffer, in_output; /* strides */
};

struct box {
    const struct array *array;
    struct side sides[AXIS_LIMIT];
    uint8_t by_stride[AXIS_LIMIT]; /* the sides with the smallest in the file first */
    char *buffer;
};

static void copy_sides(const struct side *side, const struct side *line, char *to, const char *from,
                       size_t width)
{
    if (side != line)
        for (uint64_t i = 0; i < side->count; i++)
            copy_sides(side + 1, line, to + i * side->in_output, from + i * side->in_buffer, width);
    else if (side->in_buffer == width && side->in_output == width)
        memcpy(to, from, (size_t)side->count * width);
    else
        cells_spread(to, side->in_output, from,
                     (struct cells){0, width, side->count, (int64_t)side->in_buffer});
}

/* Reads a run for each place on the sides from `near` up to, but without, `far`. */
static bool read_runs(const struct box *box, size_t near, size_t far, size_t run, char *to,
                      uint64_t offset)
{
    if (far == near)
        return burst_read(box->array->input, to, run, offset);
    const struct side *side = &box->sides[box->by_stride[far - 1]];
    for (uint64_t i = 0; i < side->count; i++)
        if (!read_runs(box, near, far - 1, run, to + i * side->in_buffer,
                       offset + i * side->in_file))
            return false;
    return true;
}

/* Whether the box fits the buffer, as runs of `*run` bytes that each cover `*near` sides. */
static bool lay_out_buffer(struct box *box, size_t *near, uint64_t *run)
{
    size_t rank = box->array->rank;
    *run = box->array->width;
    for (*near = 0; *near < rank; ++*near) {
        struct side *side = &box->sides[box->by_stride[*near]];
        if (side->count > 1 && side->in_file > *run + GAP_LIMIT)
            break;
        side->in_buffer = side->in_file;
        *run += (side->count - 1) * side->in_file;
    }
    uint64_t size = *run + (*run > RUN_PADDING ? RUN_PADDING : 0);
    for (size_t i = *near; i < rank; i++) {
        box->sides[box->by_stride[i]].in_buffer = size;
        if (!mul_u64(size, box->sides[box->by_stride[i]].count, &size))
            return false;
    }
    return size <= CELL_BATCH;
}

static bool gather_box(struct box *box, char *to, uint64_t offset)
{
    size_t rank = box->array->rank, near;
    uint64_t run;
    if (lay_out_buffer(box, &near, &run)) {
        const struct side *line = &box->sides[rank - 1];
        while (line > box->sides && line->count == 1)
            line--;
        if (!read_runs(box, near, rank, (size_t)run, box->buffer, offset))
            return false;
        copy_sides(box->sides, line, to, box->buffer, box->array->width);
        return true;
    }
    while (rank > 1 && box->sides[box->by_stride[rank - 1]].count == 1)
        rank--;
    struct side *widest = &box->sides[box->by_stride[rank - 1]];
    uint64_t count = widest->count, half = count / 2;
    widest->count = half;
    bool ok = gather_box(box, to, offset);
    widest->count = count - half;
    ok = ok && gather_box(box, to + half * widest->in_output, offset + half * widest->in_file);
    widest->count = count;
    return ok;
}

static void set_strides(struct box *box)
{
    const struct array *array = box->array;
    uint64_t in_output = array->width;
    for (size_t sorted = 0; sorted < array->rank; sorted++) {
        size_t axis = array->rank - 1 - sorted, at = sorted;
        struct side *side = &box->sides[axis];
        *side = (struct side){.in_file = array->axes[axis].stride, .in_output = in_output};
        in_output *= array->axes[axis].count;
        for (; at && box->sides[box->by_stride[at - 1]].in_file > side->in_file; at--)
            box->by_stride[at] = box->by_stride[at - 1];
        box->by_stride[at] = (uint8_t)axis;
    }
}

/* Makes it the largest box that starts at element `first`. Returns how many it holds. */
static uint64_t shape_box(struct box *box, uint64_t first, uint64_t wanted, uint64_t *offset)
{
    const struct array *array = box->array;
    uint64_t held = 1;
    bool whole = true; /* every later axis is */
    *offset = array->offset;
    for (size_t i = array->rank; i--;) {
        const struct axis *axis = &array->axes[i];
        uint64_t place = first % axis->count;
        uint64_t count = whole ? min_u64(axis->count - place, wanted / held) : 1;
        first /= axis->count;
        *offset += place * axis->stride;
        box->sides[i].count = count;
        held *= count;
        whole = whole && count == axis->count;
    }
    return held;
}

bool gather(const struct array *array, void *data, uint64_t first, uint64_t count)
{
    AUTO_FREE char *buffer = mem_alloc(CELL_BATCH);
    struct box box = {.array = array, .buffer = buffer};
    if (!buffer)
        return false;
    set_strides(&box);
    for (uint64_t done = 0, held, offset; done < count; done += held) {
        held = shape_box(&box, first + done, count - done, &offset);
        if (!gather_box(&box, (char *)data + done * array->width, offset))
            return false;
    }
    return true;
}
