#include "view/elements.h"

const struct dtype complex128 = {
    DTYPE_UNKNOWN, KIND_COMPLEX, 128, "complex128", "complex128", 1, 16};

struct integer integer_load(const struct dtype *dtype, const void *element)
{
    uint64_t bits = 0, sign = (uint64_t)1 << (dtype->bits - 1);
    memcpy(&bits, element, dtype_width(dtype));
    if (dtype->kind == KIND_SIGNED && bits & sign)
        return (struct integer){true, sign - (bits ^ sign)};
    return (struct integer){false, dtype->kind == KIND_BOOL ? bits != 0 : bits};
}

bool integer_store(const struct dtype *dtype, struct integer value, void *element)
{
    uint64_t largest = dtype->kind == KIND_BOOL ? 1 : UINT64_MAX >> (64 - dtype->bits);
    if (dtype->kind == KIND_SIGNED)
        largest = largest / 2 + value.negative;
    else if (value.negative)
        largest = 0;
    uint64_t bits = value.negative ? 0 - value.magnitude : value.magnitude;
    memcpy(element, &bits, dtype_width(dtype));
    return value.magnitude <= largest;
}

bool read_cells(const struct tensor_reader *tensor, const struct cell_layout *layout, void *data,
                size_t size, uint64_t offset)
{
    size_t bits = tensor->spec->dtype->bits, cell = layout->cell_size;
    size_t group = bits < 8 ? 8 / bits : 1; /* the elements that share a byte */
    AUTO_FREE void *elements = mem_alloc(ELEMENT_BATCH * bits / 8);
    AUTO_FREE char *cells = mem_alloc(ELEMENT_BATCH * cell);
    if (!elements || !cells)
        return false;
    for (size_t done = 0; done < size;) {
        uint64_t first = (offset + done) / (cell * group) * group;
        uint64_t end = div_round_up(offset + size, cell * group) * group;
        size_t count = (size_t)min_u64(end - first, ELEMENT_BATCH);
        if (!tensor->bytes.read(tensor->bytes.context, elements, count * bits / 8,
                                first * bits / 8))
            return false;
        layout->fill(tensor->spec, elements, first, count, cells);
        size_t skipped = (size_t)(offset + done - first * cell);
        size_t taken = bytes_within(count * cell, skipped, size - done);
        memcpy((char *)data + done, cells + skipped, taken);
        done += taken;
    }
    return true;
}
