/* png/NAME.png: a heat map, uncompressed and padded so that its size follows from the shape. */
#include "view/view.h"

#include <math.h>
#include <png.h>

#include "tensor/convert.h"
#include "tensor/scan.h"

enum {
    MAX_SIDE = 1024,
    ENLARGED_SIDE = 512, /* what a small tensor grows toward */
    MAX_ZOOM = 64,
    MIN_SIDE = 32,
};

/* The palette: SHADES of blue, white, SHADES of red, and two colours that are no number. */
enum { SHADES = 126, WHITE = SHADES, NONFINITE = 2 * SHADES + 1, NOTHING, COLOURS };

/* How many cells set the colour scale, and the share of them at each end that it ignores. */
enum { SCALE_SAMPLES = 16384, OUTLIER_ONE_IN = 100 };

enum { CHUNK_OVERHEAD = 12 };

/* One direction: its elements are averaged into cells, and each cell is `zoom` pixels across. */
struct axis {
    uint64_t elements;
    uint32_t cells, zoom;
};

struct layout {
    struct axis x, y;
};

static uint32_t pixels(const struct axis *axis)
{
    return axis->cells * axis->zoom;
}

/* The first element of a cell, or the end for the cell after the last. */
static uint64_t cell_start(const struct axis *axis, uint32_t cell)
{
    return axis->elements / axis->cells * cell + axis->elements % axis->cells * cell / axis->cells;
}

static uint64_t cell_length(const struct axis *axis, uint32_t cell)
{
    return cell_start(axis, cell + 1) - cell_start(axis, cell);
}

static struct axis make_axis(uint64_t elements, uint64_t zoom)
{
    uint64_t cells = min_u64(elements, MAX_SIDE);
    return (struct axis){elements, (uint32_t)cells,
                         (uint32_t)max_u64(zoom, div_round_up(MIN_SIDE, cells))};
}

/* The leading dimensions make the rows: as many of them as bring the picture nearest a square. */
static struct layout plan_layout(const struct spec *spec)
{
    uint64_t count = spec_count(spec), rows = 1, leading = 1;
    uint64_t longest = max_u64(count, 1);
    for (size_t i = 0; count > 0 && i + 1 < spec->rank; i++) {
        leading *= spec->shape[i];
        uint64_t side = max_u64(leading, count / leading);
        if (side < longest || i == 0) {
            rows = leading;
            longest = side;
        }
    }
    uint64_t zoom = min_u64(max_u64(ENLARGED_SIDE / longest, 1), MAX_ZOOM);
    return (struct layout){make_axis(max_u64(count / rows, 1), zoom), make_axis(rows, zoom)};
}

static size_t cell_count(const struct layout *layout)
{
    return (size_t)layout->x.cells * layout->y.cells;
}

/* Leaves room for however zlib and libpng split the rows into blocks and chunks. */
static size_t file_size(const struct layout *layout)
{
    size_t rows = ((size_t)pixels(&layout->x) + 1) * pixels(&layout->y);
    return rows + rows / 64 + COLOURS * sizeof(png_color) + 256;
}

static bool png_size(const struct spec *spec, uint64_t *size)
{
    if (!convert_check_decodable(spec->dtype))
        return false;
    struct layout layout = plan_layout(spec);
    *size = file_size(&layout);
    return true;
}

/* Where the next element falls along an axis. */
struct position {
    uint32_t cell;
    uint64_t left; /* elements until the next cell */
};

/* Returns whether that was the end of the axis, where it starts over. */
static bool advance(struct position *position, const struct axis *axis, uint64_t elements)
{
    position->left -= elements;
    if (position->left > 0)
        return false;
    if (++position->cell == axis->cells)
        position->cell = 0;
    position->left = axis->elements == axis->cells ? 1 : cell_length(axis, position->cell);
    return position->cell == 0;
}

struct averager {
    const struct dtype *dtype;
    const struct layout *layout;
    double *cells;
    double weight; /* small enough that only a NaN or an Inf leaves a sum that is not finite */
    struct position x, y;
};

static void add_to_cells(void *state, struct scan_block block)
{
    struct averager *averager = state;
    const struct layout *layout = averager->layout;
    double values[SCAN_BLOCK];
    scan_decode(averager->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count;) {
        uint64_t run = min_u64(averager->x.left, block.count - i);
        double sum = 0;
        for (size_t end = i + (size_t)run; i < end; i++)
            sum += values[i] * averager->weight;
        averager->cells[(size_t)averager->y.cell * layout->x.cells + averager->x.cell] += sum;
        if (advance(&averager->x, &layout->x, run))
            advance(&averager->y, &layout->y, 1);
    }
}

/* Fills zeroed cells with the means of their elements, all times one positive factor. */
static bool average(const struct tensor_reader *tensor, const struct layout *layout, double *cells)
{
    const struct axis *x = &layout->x, *y = &layout->y;
    double fullest =
        (double)(div_round_up(x->elements, x->cells) * div_round_up(y->elements, y->cells));
    struct averager averager = {
        .dtype = tensor->spec->dtype,
        .layout = layout,
        .cells = cells,
        .weight = fullest > 1 ? scalbn(1, -ilogb(fullest) - 2) : 1,
        .x.left = cell_length(x, 0),
        .y.left = cell_length(y, 0),
    };
    if (!scan_run(&(struct scan){.a = tensor, .visit = add_to_cells, .state = &averager}))
        return false;
    for (uint32_t row = 0; fullest > 1 && row < y->cells; row++)
        for (uint32_t column = 0; column < x->cells; column++)
            cells[(size_t)row * x->cells + column] /=
                (double)(cell_length(y, row) * cell_length(x, column));
    return true;
}

/* Magnitudes from `low` to `high` run from the shade `palest` to the deepest. */
struct scale {
    double low, high;
    int palest;
};

static bool has_shade(double cell)
{
    return cell != 0 && isfinite(cell);
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool choose_scale(const double *cells, size_t count, struct scale *scale)
{
    size_t shaded = 0, negative = 0;
    for (size_t i = 0; i < count; i++) {
        shaded += has_shade(cells[i]);
        negative += has_shade(cells[i]) && cells[i] < 0;
    }
    *scale = (struct scale){.palest = 1};
    if (shaded == 0)
        return true;
    AUTO_FREE double *samples = mem_alloc(SCALE_SAMPLES * sizeof *samples);
    if (!samples)
        return false;
    /* Odd, so that it does not keep to a few columns of the usual widths. */
    size_t stride = (size_t)div_round_up(shaded, SCALE_SAMPLES) | 1, taken = 0;
    for (size_t i = 0, seen = 0; i < count; i++)
        if (has_shade(cells[i]) && seen++ % stride == 0)
            samples[taken++] = fabs(cells[i]);
    qsort(samples, taken, sizeof *samples, compare_doubles);
    size_t outliers = taken / OUTLIER_ONE_IN;
    scale->high = samples[taken - 1 - outliers];
    /* Values of one sign, such as a norm's weights near 1, may differ only far from zero. */
    if (negative == 0 || negative == shaded) {
        scale->low = samples[outliers];
        scale->palest = SHADES / 8;
    }
    return true;
}

static png_byte colour_of(double cell, const struct scale *scale)
{
    if (!has_shade(cell))
        return cell == 0 ? WHITE : NONFINITE;
    double magnitude = fabs(cell);
    int shade = magnitude >= scale->high ? SHADES : scale->palest;
    if (magnitude > scale->low && magnitude < scale->high)
        shade += (int)((magnitude - scale->low) / (scale->high - scale->low) * (SHADES - shade));
    return (png_byte)(cell < 0 ? WHITE - shade : WHITE + shade);
}

/* One palette entry a cell. */
static bool paint(const struct tensor_reader *tensor, const struct layout *layout,
                  png_bytep colours)
{
    size_t count = cell_count(layout);
    if (spec_count(tensor->spec) == 0) {
        memset(colours, NOTHING, count);
        return true;
    }
    struct scale scale;
    AUTO_FREE double *cells = mem_zeroed(count, sizeof *cells);
    if (!cells || !average(tensor, layout, cells) || !choose_scale(cells, count, &scale))
        return false;
    for (size_t i = 0; i < count; i++)
        colours[i] = colour_of(cells[i], &scale);
    return true;
}

static png_byte tint(png_byte deepest, int shade)
{
    return (png_byte)(255 - (255 - deepest) * shade / SHADES);
}

static void fill_palette(png_color palette[COLOURS])
{
    static const png_color blue = {16, 72, 168}, red = {184, 16, 32};
    for (int shade = -SHADES; shade <= SHADES; shade++) {
        png_color deepest = shade < 0 ? blue : red;
        int depth = abs(shade);
        palette[WHITE + shade] = (png_color){tint(deepest.red, depth), tint(deepest.green, depth),
                                             tint(deepest.blue, depth)};
    }
    palette[NONFINITE] = (png_color){0, 255, 0};
    palette[NOTHING] = (png_color){128, 128, 128};
}

static void append_bytes(png_structp png, png_bytep data, size_t size)
{
    buf_add(png_get_io_ptr(png), data, size);
}

static void flush_nothing(png_structp png)
{
}

static void fail_encoding(png_structp png, png_const_charp message)
{
    error_set(EIO, "cannot make the picture: %s", message);
    png_longjmp(png, 1);
}

/* A private chunk that readers skip. It brings the file to `end`, with the closing chunk. */
static void write_padding(png_structp png, size_t end)
{
    static const png_byte zeros[256];
    const struct buf *out = png_get_io_ptr(png);
    size_t used = out->length + CHUNK_OVERHEAD + CHUNK_OVERHEAD;
    if (used > end)
        png_error(png, "it is larger than announced");
    png_write_chunk_start(png, (png_const_bytep) "paDd", (png_uint_32)(end - used));
    for (; used < end; used += sizeof zeros)
        png_write_chunk_data(png, zeros, bytes_within(end, used, sizeof zeros));
    png_write_chunk_end(png);
}

static void write_picture(png_structp png, png_infop info, const struct layout *layout,
                          const png_byte *colours, struct buf *out)
{
    size_t end = out->length + file_size(layout);
    uint32_t width = pixels(&layout->x), height = pixels(&layout->y);
    png_color palette[COLOURS];
    fill_palette(palette);
    png_set_write_fn(png, out, append_bytes, flush_nothing);
    png_set_compression_level(png, 0);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_IHDR(png, info, width, height, 8, PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    png_set_PLTE(png, info, palette, COLOURS);
    png_write_info(png, info);
    for (uint32_t y = 0; y < height; y++) {
        png_byte row[MAX_SIDE];
        const png_byte *cells = colours + (size_t)(y / layout->y.zoom) * layout->x.cells;
        for (uint32_t x = 0; x < width; x++)
            row[x] = cells[x / layout->x.zoom];
        png_write_row(png, row);
    }
    write_padding(png, end);
    png_write_end(png, NULL);
}

static bool try_writing(png_structp png, png_infop info, const struct layout *layout,
                        const png_byte *colours, struct buf *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    write_picture(png, info, layout, colours, out);
    return true;
}

static bool png_render(const struct tensor_reader *tensor, struct buf *out)
{
    if (!convert_check_decodable(tensor->spec->dtype))
        return false;
    struct layout layout = plan_layout(tensor->spec);
    AUTO_FREE png_byte *colours = mem_alloc(cell_count(&layout));
    if (!colours || !paint(tensor, &layout, colours))
        return false;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail_encoding, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    bool written = info ? try_writing(png, info, &layout, colours, out) : FAIL_CODE(ENOMEM);
    png_destroy_write_struct(&png, &info);
    return written && buf_ok(out);
}

const struct view_format png_view = {"png", ".png", png_size, .render = png_render};
