/* Values as text of a fixed width. */
#include "view/txt_number.h"

#include <math.h>
#include <stdio.h>

#include "tensor/convert.h"

#define TEN_POWERS(tens)                                                                       \
    1e##tens##0, 1e##tens##1, 1e##tens##2, 1e##tens##3, 1e##tens##4, 1e##tens##5, 1e##tens##6, \
        1e##tens##7, 1e##tens##8, 1e##tens##9

/* Enough to bring the smallest F32 to nine digits. */
static const double powers_of_ten[] = {TEN_POWERS(0), TEN_POWERS(1), TEN_POWERS(2),
                                       TEN_POWERS(3), TEN_POWERS(4), TEN_POWERS(5)};

enum { F32_DIGITS = 9, F64_DIGITS = 17, DECODE_BATCH = 256 };

/* The fewest significant digits that tell all values of a floating-point dtype apart. */
static int significant_digits(const struct dtype *dtype)
{
    static const int digits[DTYPE_COUNT] = {
        [DTYPE_F64] = F64_DIGITS, [DTYPE_F32] = F32_DIGITS, [DTYPE_C64] = F32_DIGITS,
        [DTYPE_F16] = 5,          [DTYPE_BF16] = 4,         [DTYPE_F8_E4M3] = 3,
        [DTYPE_F8_E4M3FNUZ] = 3};
    return digits[dtype->id] ? digits[dtype->id] : 2;
}

size_t number_width(const struct dtype *dtype)
{
    size_t real = (size_t)significant_digits(dtype) + strlen("-.e+00");
    switch (dtype->kind) {
    case KIND_FLOAT:
        return real + (dtype->id == DTYPE_F64);
    case KIND_COMPLEX:
        return 2 * real + strlen("j");
    case KIND_BOOL:
        return strlen("0xff");
    default:
        return dtype->bits == 64 ? 20 : (dtype->bits * 3 / 10 + 1) + (dtype->kind == KIND_SIGNED);
    }
}

/* Each of these writes backwards from `end`, and returns where its text starts. */

static char *put_text(char *end, const char *text, size_t length)
{
    return memcpy(end - length, text, length);
}

static char *put_digits(char *end, uint64_t value, int at_least)
{
    for (; value || at_least > 0; value /= 10, at_least--)
        *--end = (char)('0' + value % 10);
    return end;
}

static char *put_exponent(char *end, int exponent, int digits)
{
    end = put_digits(end, (uint64_t)abs(exponent), digits);
    return put_text(end, exponent < 0 ? "e-" : "e+", 2);
}

/* Three digits of exponent always, so that the points line up. */
static char *put_wide(char *end, double magnitude)
{
    char text[32];
    snprintf(text, sizeof text, "%.*e", F64_DIGITS - 1, magnitude);
    end = put_exponent(end, (int)strtol(text + F64_DIGITS + strlen(".e"), NULL, 10), 3);
    return put_text(end, text, F64_DIGITS + strlen("."));
}

static double shifted(double value, int places)
{
    return places < 0 ? value / powers_of_ten[-places] : value * powers_of_ten[places];
}

/* Ten times as fast as printf. A double has seven digits to spare for the error of the shift. */
static char *put_narrow(char *end, double magnitude, int digits)
{
    int exponent = magnitude != 0 ? (int)floor(ilogb(magnitude) * (M_LN2 / M_LN10)) : 0;
    double scaled = shifted(magnitude, digits - 1 - exponent);
    if (scaled >= powers_of_ten[digits] - 0.5)
        scaled = shifted(magnitude, digits - 1 - ++exponent);
    uint32_t rounded = (uint32_t)lrint(scaled);
    end = put_exponent(end, exponent, 2);
    for (int i = 1; i < digits; i++, rounded /= 10)
        *--end = (char)('0' + rounded % 10);
    *--end = '.';
    *--end = (char)('0' + rounded);
    return end;
}

static char *put_real(char *end, double value, int digits, char plus)
{
    if (!isfinite(value))
        end = put_text(end, isnan(value) ? "nan" : "inf", 3);
    else if (digits == F64_DIGITS)
        end = put_wide(end, fabs(value));
    else
        end = put_narrow(end, fabs(value), digits);
    return put_text(end, signbit(value) ? "-" : &plus, 1);
}

static void format_floats(const struct dtype *dtype, const char *elements, size_t count, char *end,
                          size_t cell)
{
    int digits = significant_digits(dtype);
    double values[2 * DECODE_BATCH];
    for (size_t done = 0; done < count; done += DECODE_BATCH) {
        size_t taken = bytes_within(count, done, DECODE_BATCH);
        decode_f64(dtype, elements + dtype_size(dtype, done), taken, values);
        for (size_t i = 0; i < taken; i++) {
            char *at = end + (done + i) * cell;
            if (dtype->kind == KIND_COMPLEX) {
                at = put_real(put_text(at, "j", 1), values[2 * i + 1], digits, '+');
                put_real(at, values[2 * i], digits, ' ');
            } else {
                put_real(at, values[i], digits, ' ');
            }
        }
    }
}

static void put_integer(char *end, const struct dtype *dtype, const unsigned char *element)
{
    static const char hex[] = "0123456789abcdef";
    if (dtype->kind == KIND_BOOL && *element > 1) {
        /* Spelled so that it reads back as the same byte, while a plain 2 is refused. */
        put_text(end, (char[]){'0', 'x', hex[*element >> 4], hex[*element & 15]}, 4);
        return;
    }
    struct integer value = integer_load(dtype, element);
    put_text(put_digits(end, value.magnitude, 1), "-", value.negative);
}

void number_format(const struct dtype *dtype, const void *elements, size_t count, char *cells)
{
    size_t width = number_width(dtype), cell = width + 1;
    memset(cells, ' ', count * cell);
    if (dtype->kind == KIND_FLOAT || dtype->kind == KIND_COMPLEX)
        format_floats(dtype, elements, count, cells + width, cell);
    else
        for (size_t i = 0; i < count; i++)
            put_integer(cells + i * cell + width, dtype,
                        (const unsigned char *)elements + i * dtype_width(dtype));
}
