#include "bytes/copy.h"

#include "base/copy.h"
#include "base/report.h"
#include "bytes/leaves.h"
#include "format/tamper.h"

#define SHORT_SPAN (32 * KIB)

static bool copy_computed(const struct bytes *bytes, uint64_t offset, uint64_t size, struct file to,
                          uint64_t to_offset)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(size, MIB));
    if (!buffer)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = min_u64(size - done, MIB);
        if (!bytes_read(bytes, buffer, (size_t)part, offset + done))
            return false;
        if (!file_write(to, buffer, (size_t)part, to_offset + done) || !progress_add(part))
            return false;
        start_writeback(to, to_offset + done, part);
    }
    return true;
}

static bool copy_user_file(const char *path, uint64_t offset, uint64_t size, struct file to,
                           uint64_t to_offset)
{
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, path, O_RDONLY, 0))
        return false;
    return copy_range(file, offset, to, to_offset, size);
}

bool bytes_copy(struct bytes *bytes, uint64_t offset, uint64_t size, struct file to,
                uint64_t to_offset)
{
    if (bytes_as_file(bytes))
        return copy_user_file(bytes_as_file(bytes), offset, size, to, to_offset);
    AUTO_HELD struct bytes *held = bytes_hold(bytes);
    struct span span;
    uint64_t previous = UINT64_MAX;
    for (uint64_t done = 0; done < size; done += span.size) {
        if (!bytes_locate(held, offset + done, size - done, &span))
            return false;
        /* Scattered edits leave many short spans, which are cheaper to gather and write as one. */
        bool scattered = span.size < SHORT_SPAN && previous < SHORT_SPAN;
        previous = span.size;
        if (scattered)
            span = (struct span){min_u64(size - done, MIB), NO_FILE};
        bool copied = span.file.fd >= 0
                          ? copy_range(span.file, span.offset, to, to_offset + done, span.size)
                          : copy_computed(held, offset + done, span.size, to, to_offset + done);
        if (!copied || (span.shard && !shard_check_intact(span.shard)))
            return false;
    }
    return true;
}
