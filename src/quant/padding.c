#include "quant/padding.h"

enum { UNIT = 16, SIZE_BITS = 0x77, LOW_SIZE_BITS = 0x07 };

/* Bytes of the codes at even distances, and the bits of each that count. */
struct line {
    uint64_t first, stride, count;
    uint8_t mask;
};

/* A line that is no padding shows that within its first few codes. */
static bool is_all_zero(const struct tensor *codes, struct line line, bool *is_zero)
{
    enum { CODES_TRIED = 4096 };
    uint64_t step = div_round_up(line.count, CODES_TRIED);
    *is_zero = true;
    for (uint64_t i = 0; *is_zero && i < line.count; i += step) {
        uint8_t byte;
        if (!tensor_read(codes, &byte, 1, line.first + i * line.stride))
            return false;
        *is_zero = !(byte & line.mask);
    }
    return true;
}

bool padding_find(const struct tensor *codes, bool *has_zero_row, bool *has_zero_column)
{
    uint64_t rows = codes->spec.shape[0], width = codes->spec.shape[1];
    return is_all_zero(codes, (struct line){(rows - 1) * width, 1, width, SIZE_BITS},
                       has_zero_row) &&
           is_all_zero(codes, (struct line){width - 1, width, rows, LOW_SIZE_BITS},
                       has_zero_column);
}

static bool is_padded_to(uint64_t size, uint64_t padded)
{
    return size <= padded && padded - size < UNIT;
}

static bool cut_as_stated(struct finding *finding, const struct settings *layer)
{
    uint64_t shape[2];
    size_t rank;
    if (!settings_counts(layer, "orig_shape", shape, COUNT_OF(shape), &rank))
        return false;
    if (rank != 2 || !is_padded_to(shape[0], finding->group.rows) ||
        !is_padded_to(shape[1], finding->group.columns))
        return settings_refuse(layer, "orig_shape");
    return set_shape(finding, shape, rank);
}

bool padding_cut(struct finding *finding, const struct settings *layer)
{
    uint64_t rows = finding->group.rows, columns = finding->group.columns;
    if (finding->group.spec.rank != 2)
        return true;
    if (settings_has(layer, "orig_shape"))
        return cut_as_stated(finding, layer);
    if (rows % UNIT || columns % UNIT)
        return true;
    const struct tensor *bias = find_beside(finding, "bias");
    uint64_t stated = bias ? spec_count(&bias->spec) : 0;
    bool has_zero_row, has_zero_column;
    if (!padding_find(finding->codes, &has_zero_row, &has_zero_column))
        return false;
    if (has_zero_column || (has_zero_row && !is_padded_to(stated, rows)))
        return FAIL(EINVAL,
                    "its last %s is zero, so ComfyUI may have padded it, and nothing tells its "
                    "true shape; state that in a copy, as \"orig_shape\": [ROWS, COLUMNS] beside "
                    "its \"format\"",
                    has_zero_column ? "column" : "row");
    return !has_zero_row || set_shape(finding, (uint64_t[]){stated, columns}, 2);
}
