#include "tensor/spec.h"

#include <stdio.h>

#include "base/json_writer.h"

uint64_t spec_count(const struct spec *spec)
{
    uint64_t count = 1;
    for (size_t i = 0; i < spec->rank; i++)
        count *= spec->shape[i];
    return count;
}

bool spec_size(const struct spec *spec, uint64_t *size)
{
    uint64_t count = 1, bits = 0;
    bool fits = true;
    for (size_t i = 0; fits && i < spec->rank; i++)
        fits = mul_u64(count, spec->shape[i], &count);
    /* No element of a block takes more than two bytes. */
    if (!fits || !mul_u64(count, dtype_has_blocks(spec->dtype) ? 16 : spec->dtype->bits, &bits))
        return FAIL(EINVAL, "the size of %s overflows 64 bits", spec_label(spec).text);
    if (dtype_has_blocks(spec->dtype) &&
        (!spec->rank || spec->shape[spec->rank - 1] % spec->dtype->block))
        return FAIL(EINVAL, "the last axis of %s is no multiple of its block of %u values",
                    spec_label(spec).text, spec->dtype->block);
    if (count % spec->dtype->block)
        return FAIL(EINVAL, "%s takes %" PRIu64 " bits, which do not fill whole bytes",
                    spec_label(spec).text, bits);
    *size = dtype_size(spec->dtype, count);
    return true;
}

struct spec *spec_copy(const struct spec *spec, struct arena *arena)
{
    struct spec copy = *spec;
    copy.shape = arena_copy(arena, spec->shape, spec->rank * sizeof *spec->shape);
    if (!copy.shape)
        return NULL;
    if (spec->extra) {
        copy.extra = arena_strdup(arena, spec->extra);
        if (!copy.extra)
            return NULL;
    }
    if (spec->dtype->id == DTYPE_UNKNOWN) {
        const char *name = arena_strdup(arena, spec->dtype->name);
        copy.dtype = name ? dtype_unknown(name, arena) : NULL;
        if (!copy.dtype)
            return NULL;
    }
    return arena_copy(arena, &copy, sizeof copy);
}

bool spec_same_dtype(const struct spec *a, const struct spec *b)
{
    return a->dtype == b->dtype || str_eq(a->dtype->name, b->dtype->name);
}

bool spec_same_shape(const struct spec *a, const struct spec *b)
{
    return a->rank == b->rank &&
           (!a->rank || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

bool spec_equal(const struct spec *a, const struct spec *b)
{
    if (a == b)
        return true;
    return spec_same_dtype(a, b) && spec_same_shape(a, b) &&
           str_eq(a->extra ? a->extra : "", b->extra ? b->extra : "");
}

void buf_shape(struct buf *buf, const struct spec *spec, const char *separator)
{
    buf_char(buf, '[');
    for (size_t i = 0; i < spec->rank; i++) {
        if (i)
            buf_str(buf, separator);
        buf_u64(buf, spec->shape[i]);
    }
    buf_char(buf, ']');
}

void json_put_spec(struct buf *out, const struct spec *spec)
{
    json_put_text(out, "dtype", spec ? spec->dtype->name : NULL);
    if (spec)
        json_put_counts(out, "shape", spec->shape, spec->rank);
    else
        json_put_null(out, "shape");
}

struct spec_label spec_label(const struct spec *spec)
{
    enum { ROOM_FOR_ONE_MORE = 32 };
    struct spec_label label;
    char *at = label.text, *end = at + sizeof label.text;
    at += snprintf(at, (size_t)(end - at), "%.40s [", spec->dtype->name);
    size_t shown = 0;
    for (; shown < spec->rank && end - at > ROOM_FOR_ONE_MORE; shown++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRIu64, shown ? ", " : "", spec->shape[shown]);
    snprintf(at, (size_t)(end - at), "%s]", shown < spec->rank ? ", ..." : "");
    return label;
}
