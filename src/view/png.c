/* png/NAME.png: a heat map, uncompressed and padded so that its size follows from the shape. */
#include "view/view.h"

#include <png.h>

#include "tensor/convert.h"
#include "view/heat_map.h"

enum { CHUNK_OVERHEAD = 12 };

/* Leaves room for however zlib and libpng split the rows into blocks and chunks. */
static size_t file_size(const struct heat_map *map)
{
    size_t rows = ((size_t)pixels(&map->x) + 1) * pixels(&map->y);
    return rows + rows / 64 + COLOURS * sizeof(png_color) + 256;
}

static bool png_size(const struct spec *spec, uint64_t *size)
{
    if (!convert_check_decodable(spec->dtype))
        return false;
    struct heat_map map = heat_map_for(spec);
    *size = file_size(&map);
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

static void write_picture(png_structp png, png_infop info, const struct heat_map *map,
                          const png_byte *colours, struct buf *out)
{
    size_t end = out->length + file_size(map);
    uint32_t width = pixels(&map->x), height = pixels(&map->y);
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
        const png_byte *cells = colours + (size_t)(y / map->y.zoom) * map->x.cells;
        for (uint32_t x = 0; x < width; x++)
            row[x] = cells[x / map->x.zoom];
        png_write_row(png, row);
    }
    write_padding(png, end);
    png_write_end(png, NULL);
}

static bool try_writing(png_structp png, png_infop info, const struct heat_map *map,
                        const png_byte *colours, struct buf *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    write_picture(png, info, map, colours, out);
    return true;
}

static bool png_render(const struct tensor_reader *tensor, struct buf *out)
{
    if (!convert_check_decodable(tensor->spec->dtype))
        return false;
    struct heat_map map = heat_map_for(tensor->spec);
    AUTO_FREE png_byte *colours = mem_alloc(cell_count(&map));
    if (!colours || !heat_map_paint(tensor, &map, colours))
        return false;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail_encoding, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    bool written = info ? try_writing(png, info, &map, colours, out) : FAIL_CODE(ENOMEM);
    png_destroy_write_struct(&png, &info);
    return written && buf_ok(out);
}

const struct view_format png_view = {"png", ".png", png_size, .render = png_render};
