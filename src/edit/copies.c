#include "edit/copies.h"

#include "expr/excerpt.h"

static bool append(void *context, const void *data, size_t size, uint64_t unused)
{
    struct copies *copies = context;
    if (!copies->intake.bytes && !intake_begin(&copies->intake, copies->intake.ws))
        return false;
    struct byte_writer writer = intake_writer(&copies->intake);
    copies->size += size;
    return !size || writer.write(writer.context, data, size, copies->size - size);
}

bool copies_add(struct copies *copies, const void *data, size_t size, uint64_t *offset)
{
    *offset = copies->size;
    return append(copies, data, size, 0);
}

bool copies_add_tensor(struct copies *copies, const struct tensor *tensor, uint64_t *offset)
{
    struct tensor_reader reader = tensor_reader(tensor);
    return copies_add(copies, NULL, 0, offset) &&
           bytes_copy(&reader.bytes, &(struct byte_writer){append, copies});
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
