/* A tensor as a file for numpy.load, and what numpy.save writes as a tensor. */
#include "tensor/convert.h"
#include "view/element_sink.h"
#include "view/npy_data.h"

static bool npy_size(const struct spec *spec, uint64_t *size)
{
    AUTO_BUF struct buf header = {0};
    if (!npy_header_write(spec, &header))
        return false;
    if (!mul_u64(spec_count(spec), dtype_width(npy_dtype_for(spec->dtype)), size) ||
        !add_u64(*size, header.length, size) || *size > INT64_MAX)
        return FAIL(ENOTSUP, "%s is too large for a .npy file", spec_label(spec).text);
    return true;
}

static void fill_widened(const struct spec *spec, const void *elements, uint64_t first,
                         size_t count, char *cells)
{
    (void)first;
    decode_f32(spec->dtype, elements, count, (void *)cells);
}

static bool npy_read(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset)
{
    static const struct cell_layout widened = {sizeof(float), fill_widened};
    AUTO_BUF struct buf header = {0};
    if (!npy_header_write(tensor->spec, &header))
        return false;
    size_t from_header = bytes_within(header.length, offset, size);
    if (from_header)
        memcpy(data, header.data + offset, from_header);
    if (from_header == size)
        return true;
    data = (char *)data + from_header;
    size -= from_header;
    offset = offset + from_header - header.length;
    if (npy_dtype_for(tensor->spec->dtype) == tensor->spec->dtype)
        return tensor->bytes.read(tensor->bytes.context, data, size, offset);
    return read_cells(tensor, &widened, data, size, offset);
}

static bool describe_result(const struct npy_header *header, const struct spec *existing,
                            struct spec *spec, struct arena *arena)
{
    if (existing && !convert_check_decodable(existing->dtype))
        return false;
    if (!existing && header->dtype == &complex128)
        return FAIL(EINVAL, "no tensor has the dtype complex128; convert it with astype('c8')");
    *spec = existing ? *existing : (struct spec){.dtype = header->dtype};
    spec->rank = header->rank;
    spec->shape = arena_copy(arena, header->shape, header->rank * sizeof *header->shape);
    uint64_t size;
    return spec->shape && spec_size(spec, &size);
}

static enum import_result check_length(const struct byte_reader *input,
                                       const struct npy_header *header)
{
    struct spec stored = {header->dtype, header->shape, header->rank};
    uint64_t needed, present = input->size - header->data_offset;
    if (!spec_size(&stored, &needed))
        return IMPORT_FAILED;
    if (present == needed)
        return IMPORT_DONE;
    error_set(EINVAL, "the file holds %" PRIu64 " byte%s of data, but its %s takes %" PRIu64,
              present, plural(present), spec_label(&stored).text, needed);
    return present < needed ? IMPORT_INCOMPLETE : IMPORT_FAILED;
}

static enum import_result npy_import(const struct byte_reader *input, const struct spec *existing,
                                     const struct byte_writer *output, struct spec *spec,
                                     struct doubts *doubts, struct arena *arena)
{
    struct npy_header header;
    enum import_result result = npy_header_read(input, &header);
    if (result != IMPORT_DONE)
        return result;
    if (!describe_result(&header, existing, spec, arena))
        return IMPORT_FAILED;
    result = check_length(input, &header);
    if (result != IMPORT_DONE)
        return result;
    if (!npy_data_copy(input, &header, spec->dtype, output, &doubts->losses))
        return IMPORT_FAILED;
    return IMPORT_DONE;
}

const struct view_format npy_view = {
    .folder = "npy",
    .suffix = ".npy",
    .size = npy_size,
    .read = npy_read,
    .import = npy_import,
};
