#include "listing/table.h"

#include <assert.h>

enum {
    MOST_COLUMNS = 16,
    GAP = 2,
    WIDEST_COLUMN = 120, /* a wider cell pushes only its own row aside */
};

void table_free(struct table *table)
{
    buf_free(&table->text);
}

void table_end_cell(struct table *table)
{
    buf_char(&table->text, '\0');
}

void table_add_cell(struct table *table, const char *text)
{
    buf_str(&table->text, text);
    table_end_cell(table);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xC0) != 0x80;
    return count;
}

void buf_table(struct buf *out, const struct table *table)
{
    size_t columns = strlen(table->alignments), widths[MOST_COLUMNS] = {0};
    assert(columns && columns <= MOST_COLUMNS);
    out->failed |= table->text.failed;
    if (out->failed || !table->text.length)
        return;
    const char *first = table->text.data, *end = first + table->text.length;
    size_t column = 0, owed = 0;
    for (const char *cell = first; cell < end; cell += strlen(cell) + 1) {
        size_t width = count_characters(cell);
        if (width <= WIDEST_COLUMN && width > widths[column])
            widths[column] = width;
        column = (column + 1) % columns;
    }
    assert(column == 0);
    for (const char *cell = first; cell < end; cell += strlen(cell) + 1) {
        size_t padding = widths[column] - (size_t)min_u64(count_characters(cell), widths[column]);
        bool is_right = table->alignments[column] == 'r';
        /* Spaces wait for the next text, so that no line ends in them. */
        owed += is_right ? padding : 0;
        if (*cell) {
            buf_fill(out, ' ', owed);
            buf_str(out, cell);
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
