/* Text as values, without a rounding that the tensor's dtype does not call for. */
#include "view/txt_number.h"

#include <fenv.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"

enum { LARGEST_EXACT_POWER = 22, EXPONENT_LIMIT = 100000 };

/* A number as it is written: significand * 10^exponent, if it is finite and not too long. */
struct decimal {
    const char *text;
    bool negative, nan, inf, too_long;
    uint64_t significand; /* without trailing zeros */
    int exponent;
};

static bool take_word(const char **at, const char *word)
{
    if (strncasecmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

/* Returns whether the sign was a minus. */
static bool take_sign(const char **at)
{
    char sign = **at;
    *at += sign == '-' || sign == '+';
    return sign == '-';
}

static bool scale_up(uint64_t *value, int places)
{
    for (; *value && places > 0; places--)
        if (!mul_u64(*value, 10, value))
            return false;
    return true;
}

static bool take_significand(const char **cursor, struct decimal *number)
{
    const char *at = *cursor;
    bool point = false;
    int zeros = 0;
    for (; is_digit(*at) || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = true;
            continue;
        }
        number->exponent -= point;
        zeros++;
        if (*at == '0')
            continue;
        number->too_long |=
            !scale_up(&number->significand, zeros) ||
            !add_u64(number->significand, (uint64_t)(*at - '0'), &number->significand);
        zeros = 0;
    }
    number->exponent += zeros;
    bool has_digits = at - *cursor > point;
    *cursor = at;
    return has_digits;
}

static bool take_decimal(const char **at, struct decimal *number)
{
    *number = (struct decimal){.text = *at};
    number->negative = take_sign(at);
    if (!is_digit(**at) && **at != '.') {
        number->nan = take_word(at, "nan");
        number->inf = !number->nan && (take_word(at, "infinity") || take_word(at, "inf"));
        return number->nan || number->inf;
    }
    if (!take_significand(at, number))
        return false;
    if (**at != 'e' && **at != 'E')
        return true;
    ++*at;
    bool negative = take_sign(at), has_digits = is_digit(**at);
    int exponent = 0;
    for (; is_digit(**at); ++*at)
        if (exponent < EXPONENT_LIMIT)
            exponent = exponent * 10 + (**at - '0');
    number->exponent += negative ? -exponent : exponent;
    return has_digits;
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double nearest_double(const struct decimal *number)
{
    static const double powers[LARGEST_EXACT_POWER + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (number->too_long || number->significand >> 53 ||
        abs(number->exponent) > LARGEST_EXACT_POWER)
        return strtod(number->text, NULL);
    /* Both operands are exact, so this rounds once. */
    double value = number->negative ? -(double)number->significand : (double)number->significand;
    double power = powers[abs(number->exponent)];
    return number->exponent < 0 ? value / power : value * power;
}

/* Of the doubles on either side of an inexact number, the odd one is never a narrower tie. */
static double odd_double(const char *text)
{
    int mode = fegetround();
    fesetround(FE_DOWNWARD);
    double below = strtod(text, NULL);
    fesetround(FE_UPWARD);
    double above = strtod(text, NULL);
    fesetround(mode);
    return bits_of(below) & 1 ? below : above;
}

static double to_double(const struct decimal *number, const struct dtype *dtype)
{
    const uint64_t below_any_tie = (1 << 28) - 1;
    if (number->nan || number->inf)
        return copysign(number->nan ? NAN : INFINITY, number->negative ? -1.0 : 1.0);
    double value = nearest_double(number);
    bool plainly_exact = !number->too_long && !(number->significand >> 53) &&
                         (!number->significand || !number->exponent);
    if (dtype->id == DTYPE_F64 || plainly_exact || bits_of(value) & below_any_tie)
        return value;
    return odd_double(number->text);
}

/* As Python and NumPy print it: 1, 2j, 1+2j or (1+2j). */
static enum number_result parse_complex(const struct dtype *dtype, const char *at, void *element)
{
    bool bracketed = take_word(&at, "(");
    struct decimal number;
    if (!take_decimal(&at, &number))
        return NUMBER_MALFORMED;
    double parts[2] = {0};
    bool imaginary = take_word(&at, "j");
    parts[imaginary] = to_double(&number, dtype);
    if (!imaginary && (*at == '+' || *at == '-')) {
        at += starts_with(at, "+-");
        if (!take_decimal(&at, &number) || !take_word(&at, "j"))
            return NUMBER_MALFORMED;
        parts[1] = to_double(&number, dtype);
    }
    memcpy(element, parts, sizeof parts);
    return str_eq(at, bracketed ? ")" : "") ? NUMBER_PARSED : NUMBER_MALFORMED;
}

static bool parse_bool_word(const char *text, unsigned char *byte)
{
    if (starts_with(text, "0x") && hex_digit(text[2]) >= 0 && hex_digit(text[3]) >= 0 && !text[4]) {
        *byte = (unsigned char)(hex_digit(text[2]) * 16 + hex_digit(text[3]));
        return true;
    }
    *byte = strcasecmp(text, "true") == 0;
    return *byte || strcasecmp(text, "false") == 0;
}

static bool store_integer(const struct decimal *number, const struct dtype *dtype, void *element)
{
    struct integer value = {number->negative, number->significand};
    bool has_fraction = number->exponent < 0 && value.magnitude;
    if (number->nan || number->inf || number->too_long || has_fraction)
        return false;
    return scale_up(&value.magnitude, number->exponent) && integer_store(dtype, value, element);
}

const struct dtype *number_parsed_dtype(const struct dtype *dtype)
{
    if (dtype->kind == KIND_COMPLEX)
        return &complex128;
    return dtype->kind == KIND_FLOAT ? &dtypes[DTYPE_F64] : dtype;
}

enum number_result number_parse(const struct dtype *dtype, const char *text, void *element)
{
    if (dtype->kind == KIND_COMPLEX)
        return parse_complex(dtype, text, element);
    if (dtype->kind == KIND_BOOL && parse_bool_word(text, element))
        return NUMBER_PARSED;
    struct decimal number;
    if (!take_decimal(&text, &number) || *text)
        return NUMBER_MALFORMED;
    if (dtype->kind != KIND_FLOAT)
        return store_integer(&number, dtype, element) ? NUMBER_PARSED : NUMBER_MISFIT;
    double value = to_double(&number, dtype);
    memcpy(element, &value, sizeof value);
    if (dtype->id == DTYPE_F4 && !isfinite(value))
        return NUMBER_MISFIT;
    if (isinf(value) && !number.inf)
        return NUMBER_OVERFLOWED;
    if (value == 0 && (number.significand || number.too_long))
        return NUMBER_UNDERFLOWED;
    return NUMBER_PARSED;
}
