/* A byte for the dtype of the tensor that is overwritten, if there is one, and then a .npy file. */
#include "importing.h"
#include "view/npy_header.h"

static bool read_memory(void *context, void *data, size_t size, uint64_t offset)
{
    memcpy(data, (const char *)context + offset, size);
    return true;
}

/* Repeats or cuts the data until it fits the header, since few mutations would keep it so. */
static void fit_data(struct buf *file)
{
    struct npy_header header;
    uint64_t size;
    if (!npy_header_read(&(struct byte_reader){read_memory, file->data, file->length}, &header))
        return;
    if (!spec_size(&(struct spec){header.dtype, header.shape, header.rank}, &size) ||
        size > 128 * KIB || file->length == header.data_offset)
        return;
    for (size_t from = (size_t)header.data_offset; file->length < header.data_offset + size; from++)
        buf_char(file, file->data[from]);
    buf_truncate(file, (size_t)(header.data_offset + size));
}

/* A dict by itself gets the magic string and a true length too. */
static void make_file(struct buf *file, const uint8_t *data, size_t size)
{
    const uint8_t *end = size && *data == '{' ? memchr(data, '\n', size) : NULL;
    if (end) {
        uint32_t length = htole32((uint32_t)(end + 1 - data));
        buf_add(file, "\x93NUMPY\2", 8);
        buf_add(file, &length, sizeof length);
    }
    buf_add(file, data, size);
    REQUIRE(buf_ok(file));
    if (end)
        fit_data(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf file = {0};
    if (!size)
        return 0;
    make_file(&file, data + 1, size - 1);
    struct spec existing = {&dtypes[data[0] % DTYPE_PLAIN_COUNT], (uint64_t[]){0}, 1};
    check_import(&npy_view, data[0] < 128 ? &existing : NULL, file.data, file.length);
    return 0;
}
