/* A picture being drawn. Its PNG is uncompressed and padded, so its size is known in advance. */
#pragma once

#include <math.h>

#include "base/buf.h"

/* The palette: SHADES of blue, white, SHADES of red, and three colours that are no number. */
enum { SHADES = 126, WHITE = SHADES, NONFINITE = 2 * SHADES + 1, NOTHING, INK, COLOURS };

enum { CHARACTER_WIDTH = 12, TEXT_HEIGHT = 14, LINE_HEIGHT = 22 };
/* The bytes of all labels of one picture. */
enum { LABELS_LIMIT = 512 };

struct extent {
    uint32_t width, height;
};

struct box {
    uint32_t x, y, width, height;
};

struct canvas {
    struct extent size;
    uint8_t *pixels;
    struct buf labels; /* a line for each, which the file keeps as its description */
};

/* It starts white. */
MUST_CHECK bool canvas_begin(struct canvas *canvas, struct extent size);
void canvas_free(struct canvas *canvas);
#define AUTO_CANVAS CLEANUP(canvas_free)

/* What lies outside the canvas is left out. */
void canvas_fill(struct canvas *canvas, struct box box, uint8_t colour);
void canvas_frame(struct canvas *canvas, struct box box, uint32_t line, uint8_t colour);

enum alignment { ALIGN_LEFT, ALIGN_CENTRE, ALIGN_RIGHT };
void canvas_label(struct canvas *canvas, uint32_t x, uint32_t y, enum alignment alignment,
                  const char *format, ...) PRINTF(5);

/* The precision of "%.*g" that tells the two ends of a scale apart, as far as a label has room. */
static inline int label_digits(double low, double high)
{
    int digits = 3;
    for (double gap = 10 * (high - low); digits < 8 && gap > 0 && gap < fabs(low); gap *= 10)
        digits++;
    return digits;
}

size_t canvas_file_size(struct extent size);
MUST_CHECK bool canvas_write(struct canvas *canvas, struct buf *out);
