#include "expr/elements.h"

#include <math.h>
#include <stdio.h>

#include "tensor/convert.h"

bool read_by_elements(const struct expr *expr, element_reader *read, size_t width, void *data,
                      size_t size, uint64_t offset)
{
    for (size_t done = 0, part; done < size; done += part) {
        char *to = (char *)data + done;
        uint64_t first = (offset + done) / width;
        size_t skipped = (offset + done) % width;
        if (!skipped && size - done >= width) {
            part = (size - done) / width * width;
            if (!read(expr, to, first, part / width))
                return false;
            continue;
        }
        char element[sizeof(double)];
        if (!read(expr, element, first, 1))
            return false;
        part = (size_t)min_u64(size - done, width - skipped);
        memcpy(to, element + skipped, part);
    }
    return true;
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
