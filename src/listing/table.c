#include "listing/table.h"

#include "base/terminal.h"

enum {
    MOST_COLUMNS = 16,
    GAP = 2,
    WIDEST_COLUMN = 120, /* a wider cell pushes only its own row aside */
    INDENT = 2,
    ROOM_FOR_NAMES = 33, /* as much as a layer's usual names need, once they are indented */
};

struct columns {
    const char *alignments;
    size_t count, widths[MOST_COLUMNS];
    bool is_hidden[MOST_COLUMNS];
};

static struct columns measure(const struct buf *text, const char *alignments)
{
    struct columns columns = {alignments, strlen(alignments)};
    assert(columns.count && columns.count <= MOST_COLUMNS);
    if (text->failed || !text->length)
        return columns;
    size_t column = 0, length;
    for (const char *cell = text->data; *cell; cell += length + 1) {
        length = strcspn(cell, "\t\n");
        assert(cell[length] == (column + 1 < columns.count ? '\t' : '\n'));
        size_t width = count_characters(cell, length);
        if (width <= WIDEST_COLUMN && width > columns.widths[column])
            columns.widths[column] = width;
        column = (column + 1) % columns.count;
    }
    return columns;
}

/* Appends the cells from that of the column `first` on, and returns the next row. */
static const char *add_cells(struct buf *out, const struct columns *columns, const char *cell,
                             size_t first, size_t owed)
{
    for (size_t column = first, length; column < columns->count; column++, cell += length + 1) {
        length = strcspn(cell, "\t\n");
        if (columns->is_hidden[column])
            continue;
        size_t width = columns->widths[column];
        size_t padding = width - (size_t)min_u64(count_characters(cell, length), width);
        bool is_right = columns->alignments[column] == 'r';
        /* Spaces wait for the next text, so that no line ends in them. */
        owed += is_right ? padding : 0;
        if (length) {
            buf_fill(out, ' ', owed);
            buf_add(out, cell, length);
            owed = 0;
        }
        owed += GAP + (is_right ? 0 : padding);
    }
    buf_char(out, '\n');
    return cell;
}

void buf_table(struct buf *out, const struct buf *text, const char *alignments)
{
    struct columns columns = measure(text, alignments);
    out->failed |= text->failed;
    for (const char *row = text->data; !out->failed && row && *row;)
        row = add_cells(out, &columns, row, 0, 0);
}

static size_t room_for_names(const struct columns *columns, size_t width)
{
    size_t taken = 0;
    for (size_t column = 1; column < columns->count; column++)
        taken += columns->is_hidden[column] ? 0 : GAP + columns->widths[column];
    return width - (size_t)min_u64(taken, width);
}

static bool has_room(const struct columns *columns, size_t width)
{
    return room_for_names(columns, width) >= min_u64(columns->widths[0], ROOM_FOR_NAMES);
}

bool table_fits(const struct buf *text, struct table_fit fit)
{
    struct columns columns = measure(text, fit.alignments);
    return !fit.width || has_room(&columns, fit.width);
}

/* The start of a name that the line above it, or above its siblings, shows. */
struct stem {
    const char *at;
    size_t length;
};

static size_t width_below(const char *row, size_t stem)
{
    return (stem ? INDENT : 0) + count_characters(row + stem, strcspn(row + stem, "\t"));
}

/* Where the part of a name ends that starts at `at`, or 0 for its last. Braces hold dots. */
static size_t next_part(const char *row, size_t at)
{
    for (bool in_braces = false; row[at] != '\t'; at++) {
        in_braces = row[at] == '{' || (in_braces && row[at] != '}');
        if (!in_braces && strchr("./", row[at]) && row[at + 1] != '\t')
            return at + 1;
    }
    return 0;
}

static size_t layer_stem(const char *row)
{
    for (size_t at = 0; (at = next_part(row, at));)
        if (at > 1 && (row[at - 2] == '}' || is_digit(row[at - 2])))
            return at;
    return 0;
}

static struct stem choose_stem(const char *row, struct stem current, size_t room)
{
    if (current.length && strncmp(row, current.at, current.length) == 0 &&
        row[current.length] != '\t' && width_below(row, current.length) <= room)
        return current;
    size_t length = layer_stem(row);
    bool has_sibling = length && strncmp(row, strchr(row, '\n') + 1, length) == 0;
    if (!has_sibling && width_below(row, 0) <= room)
        return (struct stem){row};
    for (size_t next; width_below(row, length) > room && (next = next_part(row, length));)
        length = next;
    return (struct stem){row, length};
}

static size_t widest_below_stems(const struct buf *text, size_t room)
{
    struct stem stem = {0};
    size_t widest = 0;
    for (const char *row = text->data; *row; row = strchr(row, '\n') + 1) {
        stem = choose_stem(row, stem, room);
        widest = (size_t)max_u64(widest, width_below(row, stem.length));
    }
    return (size_t)min_u64(widest, room);
}

static void add_below_stems(struct buf *out, const struct buf *text, const struct columns *columns,
                            size_t room)
{
    size_t widest = widest_below_stems(text, room);
    struct stem stem = {0};
    for (const char *row = text->data; *row;) {
        stem = choose_stem(row, stem, room);
        const char *cells = strchr(row, '\t') + 1;
        size_t width = width_below(row, stem.length);
        if (stem.at == row && stem.length)
            buf_printf(out, "%.*s\n", (int)stem.length, row);
        buf_fill(out, ' ', stem.length ? INDENT : 0);
        buf_add(out, row + stem.length, (size_t)(cells - 1 - row) - stem.length);
        if (width > widest)
            buf_char(out, '\n');
        row = add_cells(out, columns, cells, 1, GAP + widest - (width > widest ? 0 : width));
    }
}

static void add_hidden_headings(struct buf *out, const char *heading, const struct columns *columns)
{
    size_t hidden = 0;
    for (size_t column = 0, length; column < columns->count; column++, heading += length + 1) {
        length = strcspn(heading, "\t\n");
        if (columns->is_hidden[column])
            buf_printf(out, "%s%.*s", hidden++ ? ", " : "(no room for ", (int)length, heading);
    }
    buf_str(out, hidden ? "; a pipe gets every column)\n" : "");
}

void buf_fitted_table(struct buf *out, const struct buf *text, struct table_fit fit)
{
    if (!fit.width || text->failed || !text->length) {
        buf_table(out, text, fit.alignments);
        return;
    }
    struct columns columns = measure(text, fit.alignments);
    for (const char *spare = fit.spare; spare && *spare && !has_room(&columns, fit.width); spare++)
        columns.is_hidden[*spare - '0'] = true;
    size_t room = room_for_names(&columns, fit.width);
    if (room < columns.widths[0])
        add_below_stems(out, text, &columns, room);
    else
        for (const char *row = text->data; *row;)
            row = add_cells(out, &columns, row, 0, 0);
    add_hidden_headings(out, text->data, &columns);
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

void buf_rounded_count(struct buf *out, uint64_t count)
{
    const char *unit = "KMBT";
    double value = (double)count / 1000;
    for (; value >= 999.95 && unit[1]; unit++)
        value /= 1000;
    if (count < 1000)
        buf_u64(out, count);
    else
        buf_printf(out, "%.1f%c", value, *unit);
}
