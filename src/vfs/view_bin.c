/* .as/bin: a tensor or a part of one as the two files that the root would have for it. */
#include "format/safetensors/entry.h"
#include "vfs/inputs.h"

static bool data_size(const struct spec *spec, uint64_t *size)
{
    if (!spec->dtype->bits)
        return FAIL(ENOTSUP, "stfs does not know the dtype %.40s", spec->dtype->name);
    return spec_size(spec, size);
}

static bool read_data(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset)
{
    return tensor->bytes.read(tensor->bytes.context, data, size, offset);
}

static enum import_result import_data(const struct byte_reader *input, const struct spec *existing,
                                      const struct byte_writer *output, struct spec *spec,
                                      struct doubts *doubts, struct arena *arena)
{
    uint64_t needed;
    if (!existing) {
        error_set(EINVAL, "bytes have no dtype or shape, so they cannot add a tensor here; copy "
                          "the " DATA_SUFFIX " and " SPEC_SUFFIX " files into the mount's root");
        return IMPORT_FAILED;
    }
    const struct spec *copy = spec_copy(existing, arena);
    if (!copy || !data_size(existing, &needed))
        return IMPORT_FAILED;
    *spec = *copy;
    if (input->size == needed)
        return bytes_copy(input, output) ? IMPORT_DONE : IMPORT_FAILED;
    error_set(EINVAL, "the file holds %" PRIu64 " byte%s, but %s takes %" PRIu64, input->size,
              plural(input->size), spec_label(existing).text, needed);
    return input->size < needed ? IMPORT_INCOMPLETE : IMPORT_FAILED;
}

static bool render_spec(const struct tensor_reader *tensor, struct buf *out)
{
    buf_entry_file(out, tensor->spec, NULL);
    return buf_ok(out);
}

static bool spec_file_size(const struct spec *spec, uint64_t *size)
{
    AUTO_BUF struct buf text = {0};
    if (!data_size(spec, size) || !render_spec(&(struct tensor_reader){spec}, &text))
        return false;
    *size = text.length;
    return true;
}

static const struct view_format spec_view = {"bin", SPEC_SUFFIX, spec_file_size,
                                             .render = render_spec};

const struct view_format bin_view = {
    .folder = "bin",
    .suffix = DATA_SUFFIX,
    .size = data_size,
    .read = read_data,
    .import = import_data,
    .companion = &spec_view,
};
