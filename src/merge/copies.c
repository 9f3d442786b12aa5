#include "merge/copies.h"

#include "base/report.h"
#include "expr/excerpt.h"

bool copies_add(struct copies *copies, struct workspace *ws, const void *data, size_t size,
                uint64_t *offset)
{
    if (!copies->intake.bytes && !intake_begin(&copies->intake, ws))
        return false;
    struct byte_writer writer = intake_writer(&copies->intake);
    *offset = copies->size;
    copies->size += size;
    return !size || writer.write(writer.context, data, size, *offset);
}

bool copies_add_tensor(struct copies *copies, struct workspace *ws, const struct source *source,
                       const struct tensor *tensor, uint64_t *offset)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(tensor->size + 1, MIB));
    if (!buffer || !copies_add(copies, ws, NULL, 0, offset))
        return false;
    for (uint64_t at = 0, part, ignored; at < tensor->size; at += part) {
        part = bytes_within(tensor->size, at, MIB);
        if (!source_read(source, tensor, buffer, (size_t)part, at))
            return false;
        if (!copies_add(copies, ws, buffer, (size_t)part, &ignored) || !progress_add(part))
            return false;
    }
    return true;
}

bool copies_finish(struct copies *copies)
{
    return !copies->intake.bytes || intake_finish(&copies->intake, false);
}

struct expr *copies_bytes(const struct copies *copies, uint64_t offset, uint64_t size)
{
    return expr_excerpt(copies->intake.bytes, offset, size);
}

void copies_free(struct copies *copies)
{
    intake_free(&copies->intake);
}
