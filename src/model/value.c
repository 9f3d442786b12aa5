/* One typed value, from its bytes to JSON and back. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/byte_order.h"
#include "base/text.h"
#include "model/typed.h"

size_t value_size(enum value_type type)
{
    static const uint8_t sizes[VALUE_TYPES] = {
        [VALUE_U8] = 1,  [VALUE_I8] = 1,  [VALUE_BOOL] = 1, [VALUE_U16] = 2,
        [VALUE_I16] = 2, [VALUE_U32] = 4, [VALUE_I32] = 4,  [VALUE_F32] = 4,
        [VALUE_U64] = 8, [VALUE_I64] = 8, [VALUE_F64] = 8,
    };
    return sizes[type];
}

static bool is_signed(enum value_type type)
{
    return type == VALUE_I8 || type == VALUE_I16 || type == VALUE_I32 || type == VALUE_I64;
}

static uint64_t all_bits(enum value_type type)
{
    return UINT64_MAX >> (64 - 8 * value_size(type));
}

/* C leaves the bits of its NaN to the machine. */
static uint64_t usual_nan(enum value_type type)
{
    return type == VALUE_F32 ? 0x7FC00000 : 0x7FF8000000000000;
}

union single {
    uint32_t bits;
    float value;
};

union wide {
    uint64_t bits;
    double value;
};

static double real_of(enum value_type type, uint64_t bits)
{
    return type == VALUE_F32 ? (union single){(uint32_t)bits}.value : (union wide){bits}.value;
}

static uint64_t bits_of_text(enum value_type type, const char *text)
{
    return type == VALUE_F32 ? (union single){.value = strtof(text, NULL)}.bits
                             : (union wide){.value = strtod(text, NULL)}.bits;
}

static void add_hex(struct buf *json, const unsigned char *bytes, size_t size)
{
    buf_str(json, "{\"hex\":\"");
    for (size_t i = 0; i < size; i++) {
        buf_char(json, "0123456789abcdef"[bytes[i] >> 4]);
        buf_char(json, "0123456789abcdef"[bytes[i] & 15]);
    }
    buf_str(json, "\"}");
}

/* It always has a point or an exponent, so that it reads as a real number. */
static void add_finite(struct buf *json, enum value_type type, uint64_t bits)
{
    double value = real_of(type, bits), magnitude = fabs(value);
    if (magnitude < 1e15 && magnitude == (double)(uint64_t)magnitude) {
        buf_str(json, signbit(value) ? "-" : "");
        buf_u64(json, (uint64_t)magnitude);
        buf_str(json, ".0");
        return;
    }
    char text[DBL_MAX_10_EXP + 8];
    for (int digits = type == VALUE_F32 ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (bits_of_text(type, text) == bits)
            break;
    }
    buf_str(json, text);
    buf_str(json, strpbrk(text, ".e") ? "" : ".0");
}

static void add_number(struct buf *json, enum value_type type, const void *bytes, size_t size)
{
    uint64_t bits = load_little_endian(bytes, size);
    if (type != VALUE_F32 && type != VALUE_F64) {
        bool is_negative = is_signed(type) && bits > all_bits(type) / 2;
        if (is_negative)
            buf_char(json, '-');
        buf_u64(json, is_negative ? -bits & all_bits(type) : bits);
    } else if (isfinite(real_of(type, bits))) {
        add_finite(json, type, bits);
    } else if (isinf(real_of(type, bits))) {
        buf_str(json, real_of(type, bits) < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    } else if (bits == usual_nan(type)) {
        buf_str(json, "\"NaN\"");
    } else {
        add_hex(json, bytes, size);
    }
}

void buf_value(struct buf *json, enum value_type type, const void *bytes, size_t size)
{
    assert(type == VALUE_STRING || size == value_size(type));
    const unsigned char *first = bytes;
    if (type == VALUE_STRING) {
        if (!buf_json_bytes(json, bytes, size))
            add_hex(json, bytes, size);
    } else if (type != VALUE_BOOL) {
        add_number(json, type, bytes, size);
    } else if (*first <= 1) {
        buf_str(json, *first ? "true" : "false");
    } else {
        add_hex(json, bytes, size);
    }
}

/* JSON has a control character only in a string, where an escape means the same. */
void buf_shown_value(struct buf *out, const char *json)
{
    const char *end = json + strlen(json);
    for (size_t length; json < end; json += length) {
        length = (size_t)max_u64(utf8_char_length(json, end), 1);
        uint32_t point = utf8_code_point(json, length);
        if (is_control_character(point))
            buf_printf(out, "\\u%04" PRIx32, point);
        else
            buf_add(out, json, length);
    }
}

static bool parse_hex(struct json_span value, enum value_type type, struct buf *bytes)
{
    struct json json = json_open(value.at, value.length);
    struct json_span key, digits;
    if (!json_enter(&json, '{') || !json_member(&json, &key) || !json_is(key, "hex") ||
        !json_string(&json, &digits) || json_member(&json, &key))
        return false;
    size_t size = digits.length / 2 - 1;
    if (digits.length % 2 || (type != VALUE_STRING && size != value_size(type)))
        return false;
    for (const char *at = digits.at + 1; size--; at += 2) {
        if (hex_digit(at[0]) < 0 || hex_digit(at[1]) < 0)
            return false;
        buf_char(bytes, (char)(hex_digit(at[0]) << 4 | hex_digit(at[1])));
    }
    return true;
}

/* Tools that know only one kind of number may write 3 as 3.0. */
static bool parse_integer(struct json_span value, enum value_type type, uint64_t *bits)
{
    const char *at = value.at + (*value.at == '-'), *end = value.at + value.length;
    uint64_t magnitude = 0;
    if (!is_digit(*at))
        return false;
    for (; at < end && is_digit(*at); at++)
        if (!mul_u64(magnitude, 10, &magnitude) ||
            !add_u64(magnitude, (uint64_t)(*at - '0'), &magnitude))
            return false;
    if (at < end && *at == '.')
        for (at++; at < end && *at == '0';)
            at++;
    uint64_t most = all_bits(type) >> is_signed(type), least = is_signed(type) ? most + 1 : 0;
    *bits = *value.at == '-' ? -magnitude : magnitude;
    return at == end && magnitude <= (*value.at == '-' ? least : most);
}

/* A number that would become infinite, or zero, does not fit. */
static bool parse_real(struct json_span value, enum value_type type, uint64_t *bits)
{
    char text[512];
    size_t quote = *value.at == '"', length = value.length - 2 * quote;
    if (length >= sizeof text)
        return false;
    memcpy(text, value.at + quote, length);
    text[length] = '\0';
    const char *digits = text + (*text == '-');
    *bits = str_eq(text, "NaN") ? usual_nan(type) : bits_of_text(type, text);
    if (quote || !is_digit(*digits))
        return str_eq(text, "NaN") || str_eq(digits, "Infinity");
    double number = real_of(type, *bits);
    return isfinite(number) && (number != 0 || !is_digit(digits[strspn(digits, "0.")]));
}

static bool parse_span(struct json_span value, enum value_type type, struct buf *bytes)
{
    uint64_t bits = *value.at == 't';
    if (*value.at == '{')
        return parse_hex(value, type, bytes);
    if (type == VALUE_STRING) {
        if (*value.at == '"')
            json_decode_bytes(value, bytes);
        return *value.at == '"';
    }
    bool fits = type == VALUE_BOOL                       ? *value.at == 't' || *value.at == 'f'
                : type == VALUE_F32 || type == VALUE_F64 ? parse_real(value, type, &bits)
                                                         : parse_integer(value, type, &bits);
    char *room = fits ? buf_extend(bytes, value_size(type)) : NULL;
    if (room)
        store_little_endian(room, value_size(type), bits);
    return fits;
}

bool value_parse(struct json *json, enum value_type type, struct buf *bytes)
{
    assert(type == VALUE_STRING || value_size(type));
    struct json_span value;
    if (!json_skip(json, &value))
        return false;
    if (parse_span(value, type, bytes))
        return buf_ok(bytes);
    return FAIL(EINVAL, "%.*s%s does not fit its type, %s", (int)min_u64(value.length, 60),
                value.at, value.length > 60 ? "..." : "", value_type_name(type));
}

bool value_parse_real(struct json *json, double *value)
{
    struct json_span span;
    if (!json_skip(json, &span))
        return false;
    uint64_t bits = (union wide){.value = *span.at == 't'}.bits;
    if (*span.at != 't' && *span.at != 'f' && !parse_real(span, VALUE_F64, &bits))
        return FAIL(EINVAL, "%.*s is no number", (int)min_u64(span.length, 60), span.at);
    *value = real_of(VALUE_F64, bits);
    return true;
}
