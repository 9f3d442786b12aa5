#include "view/txt_grid.h"

void grid_add_line(struct text_grid *grid, uint64_t values)
{
    if (!values)
        return;
    if (!grid->lines)
        grid->columns = values;
    grid->ragged |= values != grid->columns;
    grid->lines++;
}

/* Whether a line holds the last few dimensions, as after reshape(len(a), -1), or one value. */
static bool lines_follow_shape(const struct text_grid *grid, const struct spec *spec)
{
    uint64_t span = 1;
    for (size_t i = spec->rank; i > 0 && span < grid->columns; i--)
        span *= spec->shape[i - 1];
    return span == grid->columns;
}

void buf_grid_mismatch(struct buf *out, const struct text_grid *grid, const struct spec *spec)
{
    if (grid->lines < 2)
        return;
    uint64_t row = spec->shape[spec->rank - 1];
    /* Other ragged text is taken to be wrapped at some width, which says nothing of a shape. */
    if (grid->ragged && grid->lines == spec_count(spec) / row)
        buf_printf(out,
                   "the text has a line for each row of %s, but not %" PRIu64
                   " values on each, so some values went into another row",
                   spec_label(spec).text, row);
    else if (!grid->ragged && !lines_follow_shape(grid, spec))
        buf_printf(out,
                   "the text is a grid of %" PRIu64 " lines of %" PRIu64
                   " values, but the tensor is still %s and took them in reading order (to change "
                   "the shape, write a .npy file)",
                   grid->lines, grid->columns, spec_label(spec).text);
}
