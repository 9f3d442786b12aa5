#include "view/canvas.h"

#include <png.h>
#include <stdio.h>

enum { GLYPH_WIDTH = 5, GLYPH_HEIGHT = 7, DOT = TEXT_HEIGHT / GLYPH_HEIGHT };
enum { CHUNK_OVERHEAD = 12 };

/* The characters that labels need. Any other is drawn as a space. */
static const struct glyphs {
    const char *characters;
    const char *rows[GLYPH_HEIGHT];
} font[] = {
    {"0123456789.,-+",
     {".###. ..#.. .###. .###. ...#. ##### ..##. ##### .###. .###. ..... ..... ..... .....",
      "#...# .##.. #...# #...# ..##. #.... .#... ....# #...# #...# ..... ..... ..... ..#..",
      "#..## ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...# ..... ..... ..... ..#..",
      "#.#.# ..#.. ...#. ..##. #..#. ....# ####. ..#.. .###. .#### ..... ..... .###. #####",
      "##..# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....# ..... .##.. ..... ..#..",
      "#...# ..#.. .#... #...# ...#. #...# #...# .#... #...# ...#. .##.. ..#.. ..... ..#..",
      ".###. .###. ##### .###. ...#. .###. .###. .#... .###. .##.. .##.. .#... ..... ....."}},
    {"%abcdefghiklmn",
     {"##... ..... #.... ..... ....# ..... ..##. .#### #.... ..#.. #.... .##.. ..... .....",
      "##..# ..... #.... ..... ....# ..... .#..# #...# #.... ..... #.... ..#.. ..... .....",
      "...#. .###. ####. .###. .#### .###. .#... #...# #.##. .##.. #..#. ..#.. ##.#. #.##.",
      "..#.. ....# #...# #.... #...# #...# ###.. #...# ##..# ..#.. #.#.. ..#.. #.#.# ##..#",
      ".#... .#### #...# #.... #...# ##### .#... .#### #...# ..#.. ##... ..#.. #.#.# #...#",
      "#..## #...# #...# #...# #...# #.... .#... ....# #...# ..#.. #.#.. ..#.. #.#.# #...#",
      "...## .#### ####. .###. .#### .###. .#... .###. #...# .###. #..#. .###. #.#.# #...#"}},
    {"oprstuvwxyIN",
     {"..... ####. ..... ..... .#... ..... ..... ..... ..... #...# .###. #...#",
      "..... #...# ..... ..... .#... ..... ..... ..... ..... #...# ..#.. #...#",
      ".###. #...# #.##. .#### ###.. #...# #...# #...# #...# #...# ..#.. ##..#",
      "#...# #...# ##..# #.... .#... #...# #...# #...# .#.#. #...# ..#.. #.#.#",
      "#...# ####. #.... .###. .#... #...# #...# #.#.# ..#.. .#### ..#.. #..##",
      "#...# #.... #.... ....# .#..# #..## .#.#. #.#.# .#.#. ....# ..#.. #...#",
      ".###. #.... #.... ####. ..##. .##.# ..#.. .#.#. #...# .###. .###. #...#"}},
};

bool canvas_begin(struct canvas *canvas, struct extent size)
{
    *canvas = (struct canvas){size, mem_alloc((size_t)size.width * size.height)};
    if (canvas->pixels)
        memset(canvas->pixels, WHITE, (size_t)size.width * size.height);
    return canvas->pixels;
}

void canvas_free(struct canvas *canvas)
{
    free(canvas->pixels);
    buf_free(&canvas->labels);
}

void canvas_fill(struct canvas *canvas, struct box box, uint8_t colour)
{
    size_t width = bytes_within(canvas->size.width, box.x, box.width);
    size_t height = bytes_within(canvas->size.height, box.y, box.height);
    for (size_t y = box.y; width && y < box.y + height; y++)
        memset(canvas->pixels + y * canvas->size.width + box.x, colour, width);
}

void canvas_frame(struct canvas *canvas, struct box box, uint32_t line, uint8_t colour)
{
    canvas_fill(canvas, (struct box){box.x, box.y, box.width, line}, colour);
    canvas_fill(canvas, (struct box){box.x, box.y + box.height - line, box.width, line}, colour);
    canvas_fill(canvas, (struct box){box.x, box.y, line, box.height}, colour);
    canvas_fill(canvas, (struct box){box.x + box.width - line, box.y, line, box.height}, colour);
}

static void draw_character(struct canvas *canvas, uint32_t x, uint32_t y, char character)
{
    if (strchr("gpy", character))
        y += 2 * DOT;
    for (const struct glyphs *glyphs = font; glyphs < font + COUNT_OF(font); glyphs++) {
        const char *found = strchr(glyphs->characters, character);
        for (uint32_t row = 0; found && row < GLYPH_HEIGHT; row++) {
            const char *dots = glyphs->rows[row] + (found - glyphs->characters) * (GLYPH_WIDTH + 1);
            for (uint32_t column = 0; column < GLYPH_WIDTH; column++)
                if (dots[column] == '#')
                    canvas_fill(canvas, (struct box){x + column * DOT, y + row * DOT, DOT, DOT},
                                INK);
        }
    }
}

void canvas_label(struct canvas *canvas, uint32_t x, uint32_t y, enum alignment alignment,
                  const char *format, ...)
{
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    x -= (uint32_t)min_u64(x, strlen(text) * CHARACTER_WIDTH * alignment / ALIGN_RIGHT);
    for (uint32_t i = 0; text[i]; i++)
        draw_character(canvas, x + i * CHARACTER_WIDTH, y, text[i]);
    buf_printf(&canvas->labels, "%s\n", text);
    assert(canvas->labels.length <= LABELS_LIMIT);
}

/* Leaves room for however zlib and libpng split the rows into blocks and chunks. */
size_t canvas_file_size(struct extent size)
{
    size_t rows = ((size_t)size.width + 1) * size.height;
    return rows + rows / 64 + COLOURS * sizeof(png_color) + LABELS_LIMIT + 256;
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
    palette[INK] = (png_color){0, 0, 0};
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

static void write_picture(png_structp png, png_infop info, const struct canvas *canvas,
                          struct buf *out)
{
    size_t end = out->length + canvas_file_size(canvas->size);
    char key[] = "Description";
    png_text text = {PNG_TEXT_COMPRESSION_NONE, key, canvas->labels.data};
    png_color palette[COLOURS];
    fill_palette(palette);
    png_set_write_fn(png, out, append_bytes, flush_nothing);
    png_set_compression_level(png, 0);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_IHDR(png, info, canvas->size.width, canvas->size.height, 8, PNG_COLOR_TYPE_PALETTE,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    png_set_PLTE(png, info, palette, COLOURS);
    png_set_text(png, info, &text, 1);
    png_write_info(png, info);
    for (size_t y = 0; y < canvas->size.height; y++)
        png_write_row(png, canvas->pixels + y * canvas->size.width);
    write_padding(png, end);
    png_write_end(png, NULL);
}

static bool try_writing(png_structp png, png_infop info, const struct canvas *canvas,
                        struct buf *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    write_picture(png, info, canvas, out);
    return true;
}

bool canvas_write(struct canvas *canvas, struct buf *out)
{
    if (!buf_ok(&canvas->labels))
        return false;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail_encoding, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    bool written = info ? try_writing(png, info, canvas, out) : FAIL_CODE(ENOMEM);
    png_destroy_write_struct(&png, &info);
    return written && buf_ok(out);
}
