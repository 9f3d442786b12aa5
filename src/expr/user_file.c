#include "expr/leaves.h"

struct file_bytes {
    struct bytes bytes;
    char path[];
};

/* A folder can hold more files than a process may have open. */
static bool read_file(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, bytes_as_file(bytes), O_RDONLY, 0))
        return false;
    return file_read(file, data, size, offset);
}

static const struct bytes_kind file_kind = {"file", read_file};

struct bytes *bytes_of_file(const char *path, uint64_t size)
{
    size_t length = strlen(path);
    struct bytes *bytes =
        bytes_new((struct bytes_recipe){&file_kind, sizeof(struct file_bytes) + length + 1, size});
    if (bytes)
        memcpy(((struct file_bytes *)bytes)->path, path, length + 1);
    return bytes;
}

const char *bytes_as_file(const struct bytes *bytes)
{
    return bytes->kind == &file_kind ? ((const struct file_bytes *)bytes)->path : NULL;
}
