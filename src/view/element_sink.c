#include "view/element_sink.h"

#include <math.h>
#include <stdio.h>

#include "tensor/convert.h"

struct element_sink {
    const struct dtype *from, *to;
    struct import *import;
    uint64_t first; /* the index of the first held element */
    size_t count;
    unsigned char held[sizeof(double) * 2 * ELEMENT_BATCH];
    double widened[2 * ELEMENT_BATCH];
    unsigned char converted[sizeof(double) * ELEMENT_BATCH];
};

struct element_sink *element_sink_new(const struct dtype *from, struct import *import)
{
    struct element_sink *sink = mem_alloc(sizeof *sink);
    if (!sink)
        return NULL;
    sink->from = from;
    sink->to = import->spec.dtype;
    sink->import = import;
    sink->first = sink->count = 0;
    return sink;
}

static bool holds_integers(const struct dtype *dtype)
{
    return dtype->kind != KIND_FLOAT && dtype->kind != KIND_COMPLEX;
}

static struct integer held_integer(const struct element_sink *sink, size_t i)
{
    return integer_load(sink->from, sink->held + i * dtype_width(sink->from));
}

PRINTF(3) static bool misfit(const struct element_sink *sink, size_t i, const char *format, ...)
{
    char value[32];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    return FAIL(EINVAL,
                "the value at flat index %" PRIu64 " is %s, which does not fit the tensor's %s",
                sink->first + i, value, sink->to->name);
}

/* If more rounding follows, the lost bits leave a mark in the last kept one, so it sees no tie. */
static double integer_to_double(struct integer value, bool rounded_again)
{
    const uint64_t lost = (1 << 11) - 1;
    uint64_t magnitude = value.magnitude;
    if (rounded_again && magnitude >> 53 && magnitude & lost)
        magnitude = (magnitude & ~lost) | (lost + 1);
    return value.negative ? -(double)magnitude : (double)magnitude;
}

/* Fills `widened`: with pairs if the tensor is complex, and otherwise with one value an element. */
static bool widen(struct element_sink *sink)
{
    double *values = sink->widened;
    if (sink->from == &complex128)
        memcpy(values, sink->held, sink->count * 2 * sizeof *values);
    else if (!holds_integers(sink->from))
        decode_f64(sink->from, sink->held, sink->count, values);
    else
        for (size_t i = 0; i < sink->count; i++)
            values[i] = integer_to_double(held_integer(sink, i), sink->to->id != DTYPE_F64);

    bool has_pairs = sink->from->kind == KIND_COMPLEX, wants_pairs = sink->to->kind == KIND_COMPLEX;
    for (size_t i = 0; has_pairs && !wants_pairs && i < sink->count; i++) {
        if (values[2 * i + 1] != 0)
            return misfit(sink, i, "complex");
        values[i] = values[2 * i];
    }
    for (size_t i = sink->count; wants_pairs && !has_pairs && i--;) {
        values[2 * i] = values[i];
        values[2 * i + 1] = 0;
    }
    return true;
}

static bool convert_to_integers(struct element_sink *sink)
{
    bool exact = holds_integers(sink->from);
    if (!exact && !widen(sink))
        return false;
    for (size_t i = 0; i < sink->count; i++) {
        struct integer value;
        if (exact) {
            value = held_integer(sink, i);
        } else {
            double magnitude = fabs(sink->widened[i]);
            if (!(magnitude < 0x1p64) || magnitude != floor(magnitude))
                return misfit(sink, i, "%.17g", sink->widened[i]);
            value = (struct integer){sink->widened[i] < 0, (uint64_t)magnitude};
        }
        if (!integer_store(sink->to, value, sink->converted + i * dtype_width(sink->to)))
            return misfit(sink, i, "%s%" PRIu64, value.negative ? "-" : "", value.magnitude);
    }
    return true;
}

static bool convert_to_floats(struct element_sink *sink)
{
    bool pairs = sink->to->kind == KIND_COMPLEX, finite_only = sink->to->id == DTYPE_F4;
    if (sink->from->kind == KIND_FLOAT && !pairs && !finite_only) {
        convert_counting_losses(sink->from, sink->held, sink->to, sink->converted, sink->count,
                                &sink->import->losses);
        return true;
    }
    if (!widen(sink))
        return false;
    for (size_t i = 0; finite_only && i < sink->count; i++)
        if (!isfinite(sink->widened[i]))
            return misfit(sink, i, "%.17g", sink->widened[i]);
    convert_counting_losses(&dtypes[DTYPE_F64], sink->widened,
                            pairs ? &dtypes[DTYPE_F32] : sink->to, sink->converted,
                            pairs ? 2 * sink->count : sink->count, &sink->import->losses);
    return true;
}

bool element_sink_flush(struct element_sink *sink)
{
    if (!sink->count)
        return true;
    bool same = sink->from == sink->to;
    if (!same && !(holds_integers(sink->to) ? convert_to_integers(sink) : convert_to_floats(sink)))
        return false;
    size_t size = sink->count * sink->to->bits / 8;
    uint64_t offset = sink->first * sink->to->bits / 8;
    sink->first += sink->count;
    sink->count = 0;
    struct byte_writer output = sink->import->output;
    return output.write(output.context, same ? sink->held : sink->converted, size, offset);
}

bool element_sink_add(struct element_sink *sink, uint64_t index, const void *elements, size_t count)
{
    if (index != sink->first + sink->count) {
        if (!element_sink_flush(sink))
            return false;
        sink->first = index;
    }
    size_t width = sink->from->bits / 8;
    for (size_t done = 0; done < count;) {
        size_t taken = (size_t)min_u64(count - done, ELEMENT_BATCH - sink->count);
        memcpy(sink->held + sink->count * width, (const char *)elements + done * width,
               taken * width);
        sink->count += taken;
        done += taken;
        if (sink->count == ELEMENT_BATCH && !element_sink_flush(sink))
            return false;
    }
    return true;
}
