#include "expr/elements.h"

#include <math.h>
#include <stdio.h>

#include "tensor/convert.h"

bool read_by_elements(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    size_t width = expr->width;
    for (size_t done = 0, part; done < size; done += part) {
        char *to = (char *)data + done;
        uint64_t first = (offset + done) / width;
        size_t skipped = (offset + done) % width;
        if (!skipped && size - done >= width) {
            part = (size - done) / width * width;
            if (!expr->kind->read_elements(expr, to, first, part / width))
                return false;
            continue;
        }
        char element[sizeof(double)];
        if (!expr->kind->read_elements(expr, element, first, 1))
            return false;
        part = (size_t)min_u64(size - done, width - skipped);
        memcpy(to, element + skipped, part);
    }
    return true;
}

bool read_converted(const struct expr *input, const struct dtype *from, const struct dtype *to,
                    void *data, uint64_t first, size_t count)
{
    enum { CHUNK_ELEMENTS = 1 << 15 };
    size_t width = dtype_width(from);
    if (from == to)
        return expr_read(input, data, count * width, first * width);
    AUTO_FREE char *raw = mem_alloc((size_t)min_u64(count, CHUNK_ELEMENTS) * width);
    for (size_t done = 0, part; raw && done < count; done += part) {
        part = (size_t)min_u64(count - done, CHUNK_ELEMENTS);
        if (!expr_read(input, raw, part * width, (first + done) * width))
            return false;
        convert_floats(from, raw, to, (char *)data + done * dtype_width(to), part);
    }
    return raw;
}

const struct dtype *record_next_dtype(struct record *record)
{
    const struct dtype *dtype = dtype_find(record_next_word(record));
    if (dtype && convert_is_castable(dtype))
        return dtype;
    record->malformed = true;
    return &dtypes[DTYPE_F32];
}

void record_real(struct buf *record, double number)
{
    /* With 17 digits, the same double comes back. */
    char word[32];
    snprintf(word, sizeof word, "%.17g", number);
    record_word(record, word);
}

double record_next_real(struct record *record)
{
    char *end;
    const char *word = record_next_word(record);
    double number = strtod(word, &end);
    record->malformed |= end == word || *end || !isfinite(number);
    return number;
}
