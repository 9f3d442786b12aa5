#include "expr/copy.h"

#include "base/copy.h"
#include "base/report.h"
#include "expr/leaves.h"
#include "expr/source_file.h"
#include "expr/stream.h"

#define SHORT_SPAN (32 * KIB)

struct destination {
    struct file file;
    uint64_t offset;
};

static bool write_chunk(void *context, const char *data, size_t size, uint64_t done)
{
    const struct destination *to = context;
    if (!file_write(to->file, data, size, to->offset + done) || !progress_add(size))
        return false;
    start_writeback(to->file, to->offset + done, size);
    return true;
}

bool copy_computed(struct byte_reader from, uint64_t offset, uint64_t size, struct file to,
                   uint64_t to_offset)
{
    return bytes_stream(from, offset, size, write_chunk, &(struct destination){to, to_offset});
}

static bool copy_user_file(const char *path, uint64_t offset, uint64_t size, struct file to,
                           uint64_t to_offset)
{
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, path, O_RDONLY, 0))
        return false;
    return copy_range(file, offset, to, to_offset, size);
}

bool expr_copy(struct expr *expr, uint64_t offset, uint64_t size, struct file to,
               uint64_t to_offset)
{
    if (expr_as_file(expr))
        return copy_user_file(expr_as_file(expr), offset, size, to, to_offset);
    AUTO_HELD struct expr *held = expr_hold(expr);
    struct span span;
    uint64_t previous = UINT64_MAX;
    for (uint64_t done = 0; done < size; done += span.size) {
        if (!expr_locate(held, offset + done, size - done, &span))
            return false;
        /* Scattered edits leave many short spans, which are cheaper to gather and write as one. */
        bool scattered = span.size < SHORT_SPAN && previous < SHORT_SPAN;
        previous = span.size;
        if (scattered)
            span = (struct span){min_u64(size - done, MIB), NO_FILE};
        bool copied =
            span.file.fd >= 0
                ? copy_range(span.file, span.offset, to, to_offset + done, span.size)
                : copy_computed(expr_reader(held), offset + done, span.size, to, to_offset + done);
        if (!copied || !span_check(&span))
            return false;
    }
    return true;
}
