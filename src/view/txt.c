/* A tensor as text. Every value takes the same room, so an offset tells which values it shows. */
#include "tensor/convert.h"
#include "view/txt_import.h"
#include "view/txt_number.h"

static size_t cell_size(const struct spec *spec)
{
    return number_width(spec->dtype) + 1;
}

static bool txt_size(const struct spec *spec, uint64_t *size)
{
    if (!convert_check_decodable(spec->dtype))
        return false;
    if (!mul_u64(spec_count(spec), cell_size(spec), size) || *size > INT64_MAX)
        return FAIL(ENOTSUP, "%s is too large for a text file", spec_label(spec).text);
    return true;
}

static void fill_rows(const struct spec *spec, const void *elements, uint64_t first, size_t count,
                      char *cells)
{
    number_format(spec->dtype, elements, count, cells);
    uint64_t row = spec->rank ? spec->shape[spec->rank - 1] : 1;
    size_t cell = cell_size(spec);
    for (uint64_t end = row - first % row; end <= count; end += row)
        cells[end * cell - 1] = '\n';
}

static bool txt_read(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset)
{
    struct cell_layout layout = {cell_size(tensor->spec), fill_rows};
    return read_cells(tensor, &layout, data, size, offset);
}

const struct view_format txt_view = {"txt", ".txt", txt_size, txt_read, .import = txt_import};
