#include "tensor/stream.h"

#include "base/report.h"

bool bytes_copy(const struct byte_reader *from, const struct byte_writer *to)
{
    AUTO_FREE char *buffer = mem_alloc(MIB);
    if (!buffer)
        return false;
    for (uint64_t at = 0; at < from->size; at += MIB) {
        size_t part = bytes_within(from->size, at, MIB);
        if (!from->read(from->context, buffer, part, at) ||
            !to->write(to->context, buffer, part, at) || !progress_add(part))
            return false;
    }
    return true;
}
