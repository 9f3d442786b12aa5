#include "base/json.h"

#include <cJSON.h>
#include <endian.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

struct json json_open(const char *text, size_t length)
{
    /* An empty buffer has no memory. */
    text = length ? text : "";
    return (struct json){.start = text, .at = text, .end = text + length};
}

struct json json_open_typed(const char *text, size_t length)
{
    size_t mark = bom_length(text, length);
    struct json json = json_open(text + mark, length - mark);
    if (looks_like_utf16(text, length)) {
        error_set(EINVAL, "the text is UTF-16; save it as UTF-8");
        json.failed = true;
    }
    return json;
}

bool json_fail(struct json *json, const char *format, ...)
{
    if (json->failed)
        return false;
    json->failed = true;
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    size_t line = 1;
    const char *line_start = json->start;
    for (const char *at = json->start; at < json->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    return FAIL(EINVAL, "%s at line %zu, column %zu", cause, line,
                (size_t)(json->at - line_start) + 1);
}

static bool expected(struct json *json, const char *what)
{
    const char *found = "";
    if (json->at == json->end)
        found = ", but the text ends";
    else if (*json->at == '/' || *json->at == '#')
        found = ", but found a comment";
    return json_fail(json, "broken JSON: expected %s%s", what, found);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static char current(const struct json *json)
{
    return (char)(json->at < json->end ? *json->at : '\0');
}

char json_skip_space(struct json *json)
{
    while (is_space(current(json)))
        json->at++;
    return (char)(json->failed ? '\0' : current(json));
}

static inline bool take(struct json *json, char c)
{
    if (json_peek(json) != c)
        return false;
    json->at++;
    return true;
}

bool json_finish(struct json *json)
{
    json_peek(json);
    if (json->failed)
        return false;
    return json->at == json->end || json_fail(json, "broken JSON: more text follows its end");
}

bool json_enter(struct json *json, char bracket)
{
    if (!take(json, bracket))
        return expected(json, bracket == '{' ? "an object" : "a list");
    json->entered = true;
    return ++json->depth <= JSON_MAX_DEPTH ||
           json_fail(json, "JSON nested too deep: the limit is under %d levels",
                     JSON_MAX_DEPTH + 1);
}

static bool next_item(struct json *json, char closing)
{
    bool first = json->entered;
    json->entered = false;
    if (take(json, closing)) {
        json->depth--;
        return false;
    }
    if (!first && !take(json, ','))
        return expected(json, closing == '}' ? "',' or '}'" : "',' or ']'");
    if (json_peek(json) == closing)
        return json_fail(json, "broken JSON: a trailing comma before '%c'", closing);
    return !json->failed;
}

bool json_member(struct json *json, struct json_span *key)
{
    if (!next_item(json, '}') || !json_string(json, key))
        return false;
    return take(json, ':') || expected(json, "':'");
}

bool json_element(struct json *json)
{
    return next_item(json, ']');
}

/* The UTF-16 unit that \uXXXX at `at` stands for, or -1. */
static int unit_at(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int unit = 0;
    for (int i = 2; i < 6; i++) {
        if (hex_digit(at[i]) < 0)
            return -1;
        unit = unit << 4 | hex_digit(at[i]);
    }
    return unit;
}

/* The length of the sound escape at `at`, or 0. */
static size_t escape_length(const char *at, const char *end)
{
    if (end - at >= 2 && at[1] && strchr("\"\\/bfnrt", at[1]))
        return 2;
    int unit = unit_at(at, end);
    if (unit < 0xD800 || unit > 0xDFFF)
        return unit < 0 ? 0 : 6;
    int low = unit_at(at + 6, end);
    return unit < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF ? 12 : 0;
}

static bool is_plain(char c)
{
    return (unsigned char)c >= 0x20 && (unsigned char)c < 0x7F && c != '"' && c != '\\';
}

/* This tests eight bytes at a time, since names are most of a header. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t each = UINT64_MAX / 0xFF;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        word = le64toh(word);
        /* A byte's top bit is set if it is not plain. Borrows spoil only the bytes after it. */
        uint64_t special = ((word - each * ' ') | (word + each) | word |
                            ((word ^ each * '"') - each) | ((word ^ each * '\\') - each)) &
                           each * 0x80;
        if (special)
            return at + __builtin_ctzll(special) / 8;
    }
    while (at < end && is_plain(*at))
        at++;
    return at;
}

bool json_string(struct json *json, struct json_span *string)
{
    if (!take(json, '"'))
        return expected(json, "a string in double quotes");
    const char *start = json->at - 1;
    for (size_t length;; json->at += length) {
        const char *at = json->at = skip_plain(json->at, json->end);
        if (at == json->end)
            return expected(json, "a closing quote");
        if (*at == '"')
            break;
        if ((unsigned char)*at < 0x20)
            return json_fail(json, "broken JSON: a control character in a string");
        length = *at == '\\' ? escape_length(at, json->end) : utf8_char_length(at, json->end);
        if (!length)
            return json_fail(json, "broken JSON: %s in a string",
                             *at == '\\' ? "a malformed escape" : "invalid UTF-8");
    }
    *string = (struct json_span){start, (size_t)(++json->at - start)};
    return true;
}

bool json_u64(struct json *json, uint64_t *value)
{
    json_peek(json);
    const char *start = json->at, *at = start;
    uint64_t number = 0;
    bool fits = true;
    for (; at < json->end && is_digit(*at); at++)
        fits =
            fits && mul_u64(number, 10, &number) && add_u64(number, (uint64_t)(*at - '0'), &number);
    json->at = at;
    *value = number;
    char next = current(json);
    bool whole = json->at > start && (*start != '0' || json->at == start + 1) && next != '.' &&
                 next != 'e' && next != 'E';
    if (whole && fits)
        return !json->failed;
    json->at = start;
    return json_fail(json, "expected a whole number from 0 to 2^64-1");
}

static bool skip_one_of(struct json *json, const char *characters)
{
    bool found = current(json) && strchr(characters, current(json));
    json->at += found;
    return found;
}

static bool skip_digits(struct json *json)
{
    const char *start = json->at;
    while (is_digit(current(json)))
        json->at++;
    return json->at > start;
}

static bool skip_word(struct json *json, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(json->end - json->at) >= length && memcmp(json->at, word, length) == 0;
    json->at += found ? length : 0;
    return found;
}

static bool skip_number(struct json *json)
{
    const char *start = json->at;
    bool is_negative = skip_one_of(json, "-");
    if (json->takes_nonfinite &&
        (skip_word(json, "Infinity") || (!is_negative && skip_word(json, "NaN"))))
        return true;
    if (!skip_one_of(json, "0") && !skip_digits(json))
        return expected(json, "a value");
    if (skip_one_of(json, ".") && !skip_digits(json))
        return expected(json, "a digit");
    bool has_exponent = skip_one_of(json, "eE");
    if (has_exponent) {
        skip_one_of(json, "+-");
        if (!skip_digits(json))
            return expected(json, "a digit");
    }
    if (!has_exponent && json->at - start < 300)
        return true;
    /* The reference library refuses what a double cannot hold. */
    AUTO_BUF struct buf number = {0};
    buf_add(&number, start, (size_t)(json->at - start));
    json->failed = !buf_ok(&number);
    if (json->failed)
        return false;
    return !isinf(strtod(number.data, NULL)) || json_fail(json, "a number out of range");
}

bool json_skip(struct json *json, struct json_span *value)
{
    char first = json_peek(json);
    const char *start = json->at;
    struct json_span ignored;
    if (first == '{')
        for (json_enter(json, '{'); json_member(json, &ignored);)
            json_skip(json, NULL);
    else if (first == '[')
        for (json_enter(json, '['); json_element(json);)
            json_skip(json, NULL);
    else if (first == '"')
        json_string(json, &ignored);
    else if (!json->failed && !skip_word(json, "true") && !skip_word(json, "false") &&
             !skip_word(json, "null"))
        skip_number(json);
    if (value)
        *value = (struct json_span){start, (size_t)(json->at - start)};
    return !json->failed;
}

bool json_spells(struct json_span string, const char *text)
{
    const char *at = string.at + 1, *end = string.at + string.length - 1;
    if (strlen(text) == (size_t)(end - at))
        return memcmp(at, text, (size_t)(end - at)) == 0;
    for (; at < end && *text; text++) {
        bool escape = *at == '\\';
        if ((escape ? unit_at(at, end) : *at) != *text)
            return false;
        at += escape ? 6 : 1;
    }
    return at == end && !*text;
}

static bool holds_nul(struct json_span string)
{
    const char *end = string.at + string.length;
    for (const char *at = string.at; at < end; at += *at == '\\' ? 2 : 1)
        if (unit_at(at, end) == 0)
            return true;
    return false;
}

char *json_decode(struct json_span string, struct arena *arena)
{
    if (!memchr(string.at, '\\', string.length))
        return arena_copy(arena, string.at + 1, string.length - 2);
    if (holds_nul(string)) {
        error_set(EINVAL, "the string %.*s holds a NUL character, which stfs does not support",
                  (int)min_u64(string.length, 200), string.at);
        return NULL;
    }
    cJSON *item = cJSON_ParseWithLength(string.at, string.length);
    if (!item) {
        error_set(ENOMEM, "out of memory");
        return NULL;
    }
    char *text = arena_strdup(arena, item->valuestring);
    cJSON_Delete(item);
    return text;
}

/* The characters that have a short escape, and those escapes. */
static const char escaped[] = "\"\\\b\f\n\r\t/", escapes[] = "\"\\bfnrt/";

static void add_code_point(struct buf *bytes, uint32_t point)
{
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_char(bytes, (char)((more ? 0xFF80U >> more : 0) | point >> 6 * more));
    while (more--)
        buf_char(bytes, (char)(0x80 | (point >> 6 * more & 0x3F)));
}

void json_decode_bytes(struct json_span string, struct buf *bytes)
{
    const char *at = string.at + 1, *end = string.at + string.length - 1;
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        buf_add(bytes, at, (size_t)(escape - at));
        size_t length = escape_length(escape, end);
        uint32_t point = length == 2 ? (uint32_t)escaped[strchr(escapes, escape[1]) - escapes]
                                     : (uint32_t)unit_at(escape, end);
        if (length == 12)
            point =
                0x10000 + ((point & 0x3FF) << 10 | ((uint32_t)unit_at(escape + 6, end) & 0x3FF));
        add_code_point(bytes, point);
        at = escape + length;
    }
    buf_add(bytes, at, (size_t)(end - at));
}

bool buf_json_bytes(struct buf *buf, const char *bytes, size_t size)
{
    size_t start = buf->length;
    const char *end = bytes + size, *unwritten = bytes;
    buf_char(buf, '"');
    for (const char *at = bytes; (at = skip_plain(at, end)) < end;) {
        size_t length = utf8_char_length(at, end);
        if (!length) {
            buf_truncate(buf, start);
            return false;
        }
        if (length == 1 && *at != 0x7F) {
            const char *known = *at ? strchr(escaped, *at) : NULL;
            buf_add(buf, unwritten, (size_t)(at - unwritten));
            if (known)
                buf_add(buf, (char[]){'\\', escapes[known - escaped]}, 2);
            else
                buf_printf(buf, "\\u%04x", (unsigned)*at);
            unwritten = at + 1;
        }
        at += length;
    }
    buf_add(buf, unwritten, (size_t)(end - unwritten));
    buf_char(buf, '"');
    return true;
}

static void add_without_controls(struct buf *buf, const char *json)
{
    const char *end = json + strlen(json);
    for (size_t length; json < end; json += length) {
        length = utf8_char_length(json, end);
        assert(length);
        uint32_t point = utf8_code_point(json, length);
        if (is_control_character(point))
            buf_printf(buf, "\\u%04" PRIx32, point);
        else
            buf_add(buf, json, length);
    }
}

typedef void text_adder(struct buf *buf, const char *text);

static void add_encoded(struct buf *buf, const char *text, text_adder *add)
{
    AUTO_BUF struct buf sound = {0};
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = utf8_char_length(text, end);
        buf_add(&sound, length ? text : "\xEF\xBF\xBD", length ? length : 3);
        text += length ? length : 1;
    }
    cJSON item = {.type = cJSON_String, .valuestring = sound.data};
    char *encoded = sound.failed ? NULL : cJSON_PrintUnformatted(&item);
    if (encoded)
        add(buf, encoded);
    else
        buf->failed = true;
    cJSON_free(encoded);
}

static void add_string(struct buf *buf, const char *text, text_adder *add)
{
    size_t length = 0;
    while (is_plain(text[length]))
        length++;
    if (text[length]) {
        add_encoded(buf, text, add);
        return;
    }
    buf_char(buf, '"');
    buf_add(buf, text, length);
    buf_char(buf, '"');
}

void buf_json_string(struct buf *buf, const char *text)
{
    add_string(buf, text, add_without_controls);
}

void buf_json_stored(struct buf *buf, const char *text)
{
    add_string(buf, text, buf_str);
}

void buf_json_compact(struct buf *buf, struct json_span value, bool spaced)
{
    struct json json = json_open(value.at, value.length);
    struct json_span string = {0};
    for (char c; (c = json_peek(&json));) {
        if (c == '"' && json_string(&json, &string)) {
            buf_add(buf, string.at, string.length);
            continue;
        }
        buf_char(buf, c);
        if (spaced && (c == ':' || c == ','))
            buf_char(buf, ' ');
        json.at++;
    }
}
