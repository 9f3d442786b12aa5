#include "listing/table.h"

enum {
    MOST_COLUMNS = 16,
    GAP = 2,
    WIDEST_COLUMN = 120, /* a wider cell pushes only its own row aside */
};

static size_t count_characters(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += ((unsigned char)text[i] & 0xC0) != 0x80;
    return count;
}

void buf_table(struct buf *out, const struct buf *text, const char *alignments)
{
    size_t columns = strlen(alignments), widths[MOST_COLUMNS] = {0};
    assert(columns && columns <= MOST_COLUMNS);
    out->failed |= text->failed;
    if (out->failed || !text->length)
        return;
    size_t column = 0, owed = 0, length;
    for (const char *cell = text->data; *cell; cell += length + 1) {
        length = strcspn(cell, "\t\n");
        assert(cell[length] == (column + 1 < columns ? '\t' : '\n'));
        size_t width = count_characters(cell, length);
        if (width <= WIDEST_COLUMN && width > widths[column])
            widths[column] = width;
        column = (column + 1) % columns;
    }
    for (const char *cell = text->data; *cell; cell += length + 1) {
        length = strcspn(cell, "\t\n");
        size_t padding =
            widths[column] - (size_t)min_u64(count_characters(cell, length), widths[column]);
        bool is_right = alignments[column] == 'r';
        /* Spaces wait for the next text, so that no line ends in them. */
        owed += is_right ? padding : 0;
        if (length) {
            buf_fill(out, ' ', owed);
            buf_add(out, cell, length);
            owed = 0;
        }
        owed += GAP + (is_right ? 0 : padding);
        column = (column + 1) % columns;
        if (!column) {
            buf_char(out, '\n');
            owed = 0;
        }
    }
}

void buf_grouped(struct buf *out, uint64_t count)
{
    if (count < 1000) {
        buf_u64(out, count);
        return;
    }
    buf_grouped(out, count / 1000);
    buf_printf(out, ",%03" PRIu64, count % 1000);
}
