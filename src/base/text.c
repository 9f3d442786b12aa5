#include "base/text.h"

size_t utf8_char_length(const char *at, const char *end)
{
    const unsigned char *bytes = (const unsigned char *)at;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || (size_t)(end - at) < length)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    uint32_t point = utf8_code_point(at, length);
    static const uint32_t shortest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < shortest[length] || point > 0x10FFFF || surrogate ? 0 : length;
}

bool utf8_valid(const char *text)
{
    const char *end = text + strlen(text);
    for (size_t length; text < end; text += length)
        if (!(length = utf8_char_length(text, end)))
            return false;
    return true;
}

uint32_t utf8_code_point(const char *at, size_t length)
{
    uint32_t point = (unsigned char)at[0] & (length == 1 ? 0x7Fu : 0x7Fu >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | ((unsigned char)at[i] & 0x3Fu);
    return point;
}

bool is_control_character(uint32_t point)
{
    static const uint32_t ranges[][2] = {
        {0x0000, 0x001F}, /* C0 */
        {0x007F, 0x009F}, /* DEL and C1 */
        {0x061C, 0x061C}, /* the Arabic letter mark */
        {0x200E, 0x200F}, /* the marks of direction */
        {0x2028, 0x202E}, /* line and paragraph separators, embeddings and overrides */
        {0x2066, 0x2069}, /* isolates */
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && point >= ranges[i][0]; i++)
        if (point <= ranges[i][1])
            return true;
    return false;
}

size_t bom_length(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, UTF8_BOM, 3) == 0 ? 3 : 0;
}

bool looks_like_utf16(const char *text, size_t length)
{
    return length >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0);
}

int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

void buf_percent(struct buf *buf, char c)
{
    buf_printf(buf, "%%%02X", (unsigned char)c);
}

void buf_percent_decoded(struct buf *buf, const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        const char *percent = memchr(text, '%', (size_t)(end - text));
        buf_add(buf, text, (size_t)((percent ? percent : end) - text));
        if (!percent)
            break;
        int high = end - percent > 2 ? hex_digit(percent[1]) : -1;
        int low = high >= 0 ? hex_digit(percent[2]) : -1;
        bool escape = low >= 0 && high + low > 0;
        buf_char(buf, (char)(escape ? high << 4 | low : '%'));
        text = percent + (escape ? 3 : 1);
    }
}

void buf_printable(struct buf *buf, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t plain = 0;
        while (text[plain] >= ' ' && text[plain] <= '~')
            plain++;
        if (plain) {
            buf_add(buf, text, plain);
            text += plain;
            continue;
        }
        unsigned char first = (unsigned char)*text;
        size_t length = utf8_char_length(text, end);
        /* Without its first byte, the rest of a character is malformed, and is escaped too. */
        if (!length || is_control_character(utf8_code_point(text, length))) {
            buf_printf(buf, "\\x%02x", first);
            length = 1;
        } else {
            buf_add(buf, text, length);
        }
        text += length;
    }
}

void buf_row(struct buf *out, const char *label, const char *first, const char *joint,
             const char *second)
{
    buf_printf(out, "%-9s ", label);
    buf_printable(out, first);
    if (second) {
        buf_str(out, joint);
        buf_printable(out, second);
    }
    buf_char(out, '\n');
}

void buf_size(struct buf *buf, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        buf_u64(buf, bytes);
        buf_str(buf, " B");
        return;
    }
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    buf_printf(buf, "%.1f %s", amount, units[unit]);
}

bool parse_u64(const char *text, uint64_t *value)
{
    *value = 0;
    const char *at = text;
    for (; *at >= '0' && *at <= '9'; at++)
        if (!mul_u64(*value, 10, value) || !add_u64(*value, (uint64_t)(*at - '0'), value))
            return false;
    return at > text && !*at;
}

bool has_word(const char *words, const char *word)
{
    size_t wanted = strlen(word);
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == wanted && strncmp(words, word, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}
