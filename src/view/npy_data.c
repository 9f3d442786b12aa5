#include "view/npy_data.h"

#include "base/byte_order.h"
#include "view/element_sink.h"

/*
 * Fortran order is turned one tile at a time. A tile spans up to this many elements of the first
 * dimensions, which lie together in the input, and as many of the last, which do so in the output.
 */
enum { TILE_SIDE = 512 };

struct transfer {
    const struct byte_reader *input;
    const struct npy_header *header;
    struct element_sink *sink;
    size_t width; /* of an element in the input */
};

struct tile {
    uint64_t origin[NPY_MAX_RANK], extent[NPY_MAX_RANK];
    uint64_t count;
    char *elements; /* in Fortran order */
};

static bool read_run(const struct transfer *transfer, uint64_t index, size_t count, char *elements)
{
    const struct npy_header *header = transfer->header;
    size_t width = transfer->width;
    if (!transfer->input->read(transfer->input->context, elements, count * width,
                               header->data_offset + index * width))
        return false;
    if (header->big_endian)
        swap_bytes(elements, count * width,
                   header->dtype->kind == KIND_COMPLEX ? width / 2 : width);
    return true;
}

static bool copy_in_order(const struct transfer *transfer, uint64_t count)
{
    AUTO_FREE char *elements = mem_alloc(ELEMENT_BATCH * transfer->width);
    if (!elements)
        return false;
    for (uint64_t index = 0; index < count; index += ELEMENT_BATCH) {
        size_t taken = bytes_within(count, index, ELEMENT_BATCH);
        if (!read_run(transfer, index, taken, elements) ||
            !element_sink_add(transfer->sink, index, elements, taken))
            return false;
    }
    return true;
}

static bool read_tile(const struct transfer *transfer, const struct tile *tile)
{
    const struct npy_header *header = transfer->header;
    size_t run = 1;
    for (size_t i = 0; i < header->rank; i++) {
        run *= (size_t)tile->extent[i];
        if (tile->extent[i] < header->shape[i])
            break;
    }
    for (uint64_t done = 0; done < tile->count; done += run) {
        uint64_t index = 0, stride = 1, rest = done;
        for (size_t i = 0; i < header->rank; i++) {
            index += (tile->origin[i] + rest % tile->extent[i]) * stride;
            rest /= tile->extent[i];
            stride *= header->shape[i];
        }
        if (!read_run(transfer, index, run, tile->elements + done * transfer->width))
            return false;
    }
    return true;
}

static bool write_tile(const struct transfer *transfer, const struct tile *tile)
{
    const struct npy_header *header = transfer->header;
    size_t width = transfer->width, length = (size_t)tile->extent[header->rank - 1];
    uint64_t rows = tile->count / length;
    char row[sizeof(double) * 2 * TILE_SIDE];
    for (uint64_t done = 0; done < tile->count; done += length) {
        uint64_t index = 0, stride = 1, start = 0, rest = done;
        for (size_t i = header->rank; i--;) {
            uint64_t position = rest % tile->extent[i];
            rest /= tile->extent[i];
            index += (tile->origin[i] + position) * stride;
            stride *= header->shape[i];
            start = start * tile->extent[i] + position;
        }
        for (size_t i = 0; i < length; i++)
            memcpy(row + i * width, tile->elements + (start + i * rows) * width, width);
        if (!element_sink_add(transfer->sink, index, row, length))
            return false;
    }
    return true;
}

static void choose_steps(const struct npy_header *header, const struct dtype *dtype,
                         uint64_t *steps)
{
    /* Rows that share a byte must be written one after the other, so their tiles are flat. */
    bool rows_share_bytes = header->shape[header->rank - 1] * dtype->bits % 8 != 0;
    uint64_t room = rows_share_bytes ? 1 : TILE_SIDE;
    for (size_t i = 0; i < header->rank; i++) {
        steps[i] = min_u64(header->shape[i], room);
        room /= max_u64(steps[i], 1);
    }
    room = TILE_SIDE;
    for (size_t i = header->rank; i--;) {
        uint64_t step = min_u64(header->shape[i], room);
        steps[i] = max_u64(steps[i], step);
        room /= max_u64(step, 1);
    }
}

static bool advance(struct tile *tile, const struct npy_header *header)
{
    for (size_t i = header->rank; i--;) {
        tile->origin[i] += tile->extent[i];
        if (tile->origin[i] < header->shape[i])
            return true;
        tile->origin[i] = 0;
    }
    return false;
}

static bool copy_transposed(const struct transfer *transfer, const struct dtype *dtype)
{
    const struct npy_header *header = transfer->header;
    AUTO_FREE char *elements = mem_alloc(transfer->width * TILE_SIDE * TILE_SIDE);
    if (!elements)
        return false;
    uint64_t steps[NPY_MAX_RANK] = {0};
    choose_steps(header, dtype, steps);
    struct tile tile = {.elements = elements};
    do {
        tile.count = 1;
        for (size_t i = 0; i < header->rank; i++) {
            tile.extent[i] = min_u64(steps[i], header->shape[i] - tile.origin[i]);
            tile.count *= tile.extent[i];
        }
        if (!read_tile(transfer, &tile) || !write_tile(transfer, &tile))
            return false;
    } while (advance(&tile, header));
    return true;
}

bool npy_data_copy(struct import *import, const struct npy_header *header)
{
    AUTO_FREE struct element_sink *sink = element_sink_new(header->dtype, import);
    if (!sink)
        return false;
    struct transfer transfer = {&import->input, header, sink, dtype_width(header->dtype)};
    uint64_t count = spec_count(&import->spec);
    bool transposed = header->fortran_order && header->rank > 1 && count;
    bool copied = transposed ? copy_transposed(&transfer, import->spec.dtype)
                             : copy_in_order(&transfer, count);
    return copied && element_sink_flush(sink);
}
