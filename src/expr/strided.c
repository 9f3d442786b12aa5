#include "expr/strided.h"

#include "base/byte_order.h"
#include "expr/elements.h"

/* A smaller read is more likely a look at one place than the start of a scan. */
#define WORTH_A_WINDOW (16 * KIB)
#define WINDOW_SIZE (8 * MIB)

struct strided_expr {
    struct expr expr;
    struct strided view;
    uint64_t extent; /* from its first element to the end of its last */
    struct axis axes[];
};

static size_t width_of(const struct strided *view)
{
    return dtype_alignment(view->dtype);
}

struct strided strided_simplify(struct strided view, struct axis axes[static AXIS_LIMIT])
{
    size_t kept = 0;
    axes[0] = (struct axis){1, width_of(&view)};
    for (const struct axis *axis = view.axes; axis < view.axes + view.rank; axis++) {
        uint64_t extent;
        if (axis->count == 1)
            continue;
        if (kept && mul_u64(axis->count, axis->stride, &extent) && extent == axes[kept - 1].stride)
            axes[kept - 1] = (struct axis){axes[kept - 1].count * axis->count, axis->stride};
        else
            axes[kept++] = *axis;
    }
    view.rank = kept ? kept : 1;
    view.axes = axes;
    return view;
}

bool strided_is_plain(const struct strided *view)
{
    return !view->changes && view->rank == 1 && view->axes->stride == width_of(view);
}

static void flip_signs(unsigned char *data, size_t size, size_t width)
{
    for (size_t at = width - 1; at < size; at += width)
        data[at] ^= 0x80;
}

static void negate_integers(unsigned char *data, size_t size, size_t width)
{
    for (unsigned char *number = data; number < data + size; number += width) {
        unsigned carry = 1;
        for (size_t i = 0; i < width; i++, carry >>= 8) {
            carry += number[i] ^ 0xFFU;
            number[i] = (unsigned char)carry;
        }
    }
}

static void apply_changes(const struct strided *view, unsigned char *data, size_t size)
{
    enum dtype_kind kind = view->dtype->kind;
    size_t part_width = width_of(view) / (kind == KIND_COMPLEX ? 2 : 1);
    if (view->changes & STRIDED_SWAP)
        swap_bytes(data, size, part_width);
    if (view->changes & STRIDED_NEGATE)
        (kind == KIND_FLOAT || kind == KIND_COMPLEX ? flip_signs : negate_integers)(data, size,
                                                                                    part_width);
    if (view->changes & STRIDED_CONJUGATE)
        flip_signs(data, size, width_of(view));
}

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct strided_expr *self = (const struct strided_expr *)expr;
    const struct strided *view = &self->view;
    struct burst input;
    struct array array = {&input, view->offset, width_of(view), view->axes, view->rank};
    if (!burst_begin(&input, expr->inputs[0], view->offset, self->extent) ||
        !burst_end(&input, gather(&array, data, first, count)))
        return false;
    apply_changes(view, (unsigned char *)data, count * width_of(view));
    return true;
}

/* A transpose costs a read per column however few rows are wanted, so many are gathered at once. */
static struct cached_block *load_window(const void *expr, uint64_t offset, uint64_t size)
{
    uint64_t start = offset - offset % size;
    size_t length = bytes_within(expr_size(expr), start, (size_t)size);
    AUTO_BLOCK struct cached_block *window = block_new(start, length, length);
    return window && read_by_elements(expr, window->data, length, start) ? block_ref(window) : NULL;
}

static const struct block_kind window_kind = {WINDOW_SIZE, load_window};

/* Whether some axis runs through the file in smaller steps than a later one. */
static bool is_permuted(const struct strided *strided)
{
    uint64_t smallest = UINT64_MAX;
    for (const struct axis *axis = strided->axes; axis < strided->axes + strided->rank; axis++) {
        if (axis->stride > smallest)
            return true;
        smallest = axis->stride ? axis->stride : smallest;
    }
    return false;
}

static bool read_strided(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    if (!is_permuted(expr_as_strided(expr)) || size == expr_size(expr))
        return read_by_elements(expr, data, size, offset);
    for (size_t done = 0, part; done < size; done += part) {
        char *to = (char *)data + done;
        AUTO_BLOCK struct cached_block *block = cache_find(expr->blocks, offset + done);
        if (!block && size < WORTH_A_WINDOW)
            return read_by_elements(expr, to, size - done, offset + done);
        if (!block && !(block = cache_take(expr->blocks, offset + done)))
            return false;
        uint64_t inside = offset + done - block->first;
        part = bytes_within(block->size, inside, size - done);
        memcpy(to, (const char *)block->data + inside, part);
        if (inside + part == block->size)
            block->is_spent = true;
    }
    return true;
}

static void describe_strided(const struct expr *expr, struct buf *record)
{
    const struct strided *view = expr_as_strided(expr);
    record_word(record, view->dtype->name);
    record_number(record, view->offset);
    record_number(record, view->changes);
    for (const struct axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        record_number(record, axis->count);
        record_number(record, axis->stride);
    }
}

static struct expr *restore_strided(const struct stored_expr *stored)
{
    struct axis axes[AXIS_LIMIT];
    struct strided view = {dtype_find(record_next_word(stored->words)), .axes = axes};
    view.offset = record_next_number(stored->words);
    view.changes = (unsigned)record_next_number(stored->words);
    for (; view.rank < AXIS_LIMIT && record_has_more(stored->words); view.rank++) {
        axes[view.rank].count = record_next_number(stored->words);
        axes[view.rank].stride = record_next_number(stored->words);
    }
    if (!view.dtype || stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed view");
    return expr_strided(stored->inputs[0], &view);
}

const struct expr_kind strided_kind = {
    "strided",
    read_strided,
    .describe = describe_strided,
    .restore = restore_strided,
    .read_elements = read_elements,
    .blocks = &window_kind,
};

static bool measure(const struct strided *view, uint64_t *size, uint64_t *extent)
{
    *size = *extent = width_of(view);
    for (const struct axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        uint64_t reach;
        if (!axis->count || !mul_u64(*size, axis->count, size) ||
            !mul_u64(axis->count - 1, axis->stride, &reach) || !add_u64(*extent, reach, extent))
            return false;
    }
    return view->rank && *size <= INT64_MAX;
}

struct expr *expr_strided(struct expr *input, const struct strided *view)
{
    uint64_t size, extent, end;
    if (!measure(view, &size, &extent) || !add_u64(view->offset, extent, &end) ||
        end > expr_size(input))
        return FAIL_NULL(EINVAL, "a view reaches past the bytes that it is taken from");
    size_t axes_size = view->rank * sizeof *view->axes;
    struct strided_expr *self = (struct strided_expr *)expr_new((struct expr_recipe){
        &strided_kind, sizeof *self + axes_size, size, &input, 1, width_of(view)});
    if (!self)
        return NULL;
    self->view = *view;
    self->view.axes = memcpy(self->axes, view->axes, axes_size);
    self->extent = extent;
    return &self->expr;
}

const struct strided *expr_as_strided(const struct expr *expr)
{
    return expr->kind == &strided_kind ? &((const struct strided_expr *)expr)->view : NULL;
}
