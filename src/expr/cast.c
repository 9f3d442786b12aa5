#include "expr/cast.h"

#include "expr/elements.h"
#include "tensor/convert.h"

enum { CHUNK_ELEMENTS = 1 << 15 };

struct cast_expr {
    struct expr expr;
    const struct dtype *from, *to;
};

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct cast_expr *self = (const struct cast_expr *)expr;
    size_t from_size = dtype_width(self->from), to_size = dtype_width(self->to);
    AUTO_FREE char *raw = mem_alloc((size_t)min_u64(count, CHUNK_ELEMENTS) * from_size);
    if (!raw)
        return false;
    for (size_t done = 0, part; done < count; done += part) {
        part = (size_t)min_u64(count - done, CHUNK_ELEMENTS);
        if (!expr_read(expr->inputs[0], raw, part * from_size, (first + done) * from_size))
            return false;
        convert_floats(self->from, raw, self->to, data + done * to_size, part);
    }
    return true;
}

static bool read_cast(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct cast_expr *self = (const struct cast_expr *)expr;
    return read_by_elements(expr, read_elements, dtype_width(self->to), data, size, offset);
}

static void describe_cast(const struct expr *expr, struct buf *record)
{
    const struct cast_expr *self = (const struct cast_expr *)expr;
    record_word(record, self->from->name);
    record_word(record, self->to->name);
}

static struct expr *restore_cast(const struct stored_expr *stored)
{
    const struct dtype *from = dtype_find(record_next_word(stored->words));
    const struct dtype *to = dtype_find(record_next_word(stored->words));
    if (!from || !to || stored->input_count != 1) {
        error_set(EINVAL, "a malformed cast");
        return NULL;
    }
    return expr_cast(stored->inputs[0], from, to);
}

const struct expr_kind cast_kind = {"cast", read_cast, NULL, describe_cast, restore_cast};

struct expr *expr_cast(struct expr *input, const struct dtype *from, const struct dtype *to)
{
    uint64_t size;
    if (!convert_is_castable(from) || !convert_is_castable(to) ||
        expr_size(input) % dtype_width(from) != 0 ||
        !mul_u64(expr_size(input) / dtype_width(from), dtype_width(to), &size)) {
        error_set(EINVAL, "%" PRIu64 " bytes of %s cannot be cast to %s", expr_size(input),
                  from->name, to->name);
        return NULL;
    }
    struct expr *expr =
        expr_new((struct expr_recipe){&cast_kind, sizeof(struct cast_expr), size, &input, 1});
    if (!expr)
        return NULL;
    ((struct cast_expr *)expr)->from = from;
    ((struct cast_expr *)expr)->to = to;
    return expr;
}
