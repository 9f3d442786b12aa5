#include "harness.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_tensor(const struct source *source, const struct tensor *tensor)
{
    uint64_t size;
    char last;
    REQUIRE(source_find(source, tensor->name) == tensor);
    REQUIRE(tensor->spec.dtype->id == DTYPE_UNKNOWN ||
            (spec_size(&tensor->spec, &size) && size == tensor->size));
    REQUIRE(!tensor->size || source_read(source, tensor, &last, 1, tensor->size - 1));
}

struct source *open_bytes(const void *data, size_t size)
{
    /* A file in memory is much faster than one on disk. */
    char path[PATH_MAX];
    AUTO_CLOSE struct file file = {.fd = memfd_create("input", 0), .path = "input"};
    REQUIRE(file.fd >= 0 && file_write(file, data, size, 0));
    snprintf(path, sizeof path, "/proc/self/fd/%d", file.fd);

    *last_error() = (struct error){0};
    struct source *source = source_open(path);
    if (!source) {
        REQUIRE(last_error()->code && *last_error()->message);
        return NULL;
    }
    VEC_EACH (tensor, &source->tensors)
        check_tensor(source, tensor);
    return source;
}

void check_reads_agree(const struct source *source)
{
    enum { TENSORS_READ = 16 };
    char whole[1024], pieces[sizeof whole];
    for (size_t i = 0; i < source->tensors.count && i < TENSORS_READ; i++) {
        const struct tensor *tensor = &source->tensors.items[i];
        size_t size = bytes_within(tensor->size, 0, sizeof whole), cut = size / 3;
        REQUIRE(source_read(source, tensor, whole, size, 0));
        REQUIRE(source_read(source, tensor, pieces, cut, 0));
        REQUIRE(source_read(source, tensor, pieces + cut, size - cut, cut));
        REQUIRE(memcmp(whole, pieces, size) == 0);
    }
}
