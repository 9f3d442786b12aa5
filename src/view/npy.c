/* A tensor as a file for numpy.load, and what numpy.save writes as a tensor. */
#include "tensor/convert.h"
#include "view/elements.h"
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

static bool take_spec(struct import *import, const struct npy_header *header)
{
    struct spec *spec = &import->spec;
    if (spec->dtype && !convert_check_decodable(spec->dtype))
        return false;
    if (!spec->dtype && header->dtype == &complex128)
        return FAIL(EINVAL, "no tensor has the dtype complex128; convert it with astype('c8')");
    if (!spec->dtype)
        spec->dtype = header->dtype;
    spec->rank = header->rank;
    spec->shape = memcpy(import->shape, header->shape, sizeof import->shape);
    uint64_t size;
    return spec_size(spec, &size);
}

static bool check_length(const struct byte_reader *input, const struct npy_header *header)
{
    struct spec stored = {header->dtype, header->shape, header->rank};
    uint64_t needed, present = input->size - header->data_offset;
    if (!spec_size(&stored, &needed))
        return false;
    return present == needed ||
           FAIL(present < needed ? IMPORT_INCOMPLETE : EINVAL,
                "the file holds %" PRIu64 " byte%s of data, but its %s takes %" PRIu64, present,
                plural(present), spec_label(&stored).text, needed);
}

static bool npy_import(struct import *import)
{
    struct npy_header header;
    return npy_header_read(&import->input, &header) && take_spec(import, &header) &&
           check_length(&import->input, &header) && npy_data_copy(import, &header);
}

const struct view_format npy_view = {"npy", ".npy", npy_size, npy_read, .import = npy_import};
