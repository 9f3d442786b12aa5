#include "quant/range.h"

#include <endian.h>

#include "base/report.h"
#include "quant/scaled.h"
#include "quant/tile.h"

enum { F16_LARGEST = 65504, F16_INFINITY = 0x7C00, F16_SIZE_BITS = 0x7FFF };
#define AT_ONCE (256 * KIB)

static bool scales_allow_it(const struct group *group, bool *allow)
{
    uint64_t columns = min_u64(group->columns, AT_ONCE);
    uint64_t across = group->indices ? group_blocks_across(group) : columns / group->block_columns;
    uint64_t rows = max_u64(AT_ONCE / (across + 1), 1);
    struct rect at = {0};
    for (*allow = false; !*allow && at.matrix < group->matrices;) {
        double bound;
        at.rows = (size_t)min_u64(rows, group->rows - at.row);
        at.columns = (size_t)min_u64(columns, group->columns - at.column);
        if (!tile_bound(group, at, &bound) || !progress_add(0))
            return false;
        *allow = bound > F16_LARGEST;
        at.column = (at.column + at.columns) % group->columns;
        at.row = at.column ? at.row : (at.row + at.rows) % group->rows;
        at.matrix += !at.column && !at.row;
    }
    return true;
}

static bool find_infinity(const struct expr *expr, bool *found)
{
    uint64_t total = expr_size(expr) / sizeof(uint16_t);
    AUTO_FREE uint16_t *values = mem_alloc((size_t)min_u64(total, AT_ONCE) * sizeof *values);
    *found = false;
    for (uint64_t first = 0; values && !*found && first < total; first += AT_ONCE) {
        size_t count = bytes_within(total, first, AT_ONCE);
        if (!expr_read(expr, values, count * sizeof *values, first * sizeof *values) ||
            !progress_add(0))
            return false;
        for (size_t i = 0; i < count; i++)
            *found |= (le16toh(values[i]) & F16_SIZE_BITS) == F16_INFINITY;
    }
    return values;
}

bool range_is_passed(const struct expr *expr, bool *is_passed)
{
    struct group *group = (struct group *)expr_as_scaled(expr);
    *is_passed = false;
    for (size_t i = 0; !group && !*is_passed && i < expr->input_count; i++)
        if (!range_is_passed(expr->inputs[i], is_passed))
            return false;
    if (!group || group->spec.dtype->id != DTYPE_F16)
        return true;
    *is_passed = group->range == RANGE_PASSED;
    if (group->range != RANGE_UNKNOWN)
        return true;
    if (!scales_allow_it(group, is_passed) || (*is_passed && !find_infinity(expr, is_passed)))
        return false;
    group->range = *is_passed ? RANGE_PASSED : RANGE_KEPT;
    return true;
}
