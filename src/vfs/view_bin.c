/* .as/bin: a tensor or a part of one as the two files that the root would have for it. */
#include "format/safetensors/entry.h"
#include "vfs/inputs.h"

static bool data_size(const struct spec *spec, uint64_t *size)
{
    if (spec->dtype->kind == KIND_OPAQUE)
        return FAIL(ENOTSUP, "stfs does not know the dtype %.40s", spec->dtype->name);
    return spec_size(spec, size);
}

static bool read_data(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset)
{
    return tensor->bytes.read(tensor->bytes.context, data, size, offset);
}

static bool import_data(struct import *import)
{
    uint64_t needed, present = import->input.size;
    if (!import->spec.dtype)
        return FAIL(EINVAL, "bytes have no dtype or shape, so they cannot add a tensor here; copy "
                            "the " DATA_SUFFIX " and " SPEC_SUFFIX " files into the mount's root");
    if (!data_size(&import->spec, &needed))
        return false;
    if (present != needed)
        return FAIL(present < needed ? IMPORT_INCOMPLETE : EINVAL,
                    "the file holds %" PRIu64 " byte%s, but %s takes %" PRIu64, present,
                    plural(present), spec_label(&import->spec).text, needed);
    return bytes_copy(&import->input, &import->output);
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

const struct view_format bin_view = {"bin",     DATA_SUFFIX,           data_size,
                                     read_data, .import = import_data, .companion = &spec_view};
