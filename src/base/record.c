#include "base/record.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"

enum { CHECKSUM_DIGITS = 8, BODY_START = CHECKSUM_DIGITS + 1 };

static void checksum(char digits[static BODY_START], const char *line, size_t length)
{
    uint32_t hash = (uint32_t)hash_bytes(line + BODY_START, length - BODY_START, 0);
    snprintf(digits, BODY_START, "%08" PRIx32, hash);
}

size_t record_begin(struct buf *buf, const char *verb)
{
    size_t begin = buf->length;
    buf_fill(buf, ' ', BODY_START);
    buf_str(buf, verb);
    return begin;
}

static bool needs_escape(char c)
{
    return (unsigned char)c <= ' ' || c == '%' || c == 0x7F;
}

void record_word(struct buf *buf, const char *word)
{
    buf_str(buf, *word ? " " : " %");
    while (*word) {
        size_t plain = 0;
        while (!needs_escape(word[plain]))
            plain++;
        buf_add(buf, word, plain);
        word += plain;
        if (*word)
            buf_percent(buf, *word++);
    }
}

void record_number(struct buf *buf, uint64_t number)
{
    buf_char(buf, ' ');
    buf_u64(buf, number);
}

void record_end(struct buf *buf, size_t begin)
{
    if (buf->failed)
        return;
    char digits[BODY_START];
    checksum(digits, buf->data + begin, buf->length - begin);
    memcpy(buf->data + begin, digits, CHECKSUM_DIGITS);
    buf_char(buf, '\n');
}

bool record_open(struct record *record, char *line, size_t length)
{
    char digits[BODY_START];
    if (length <= BODY_START)
        return false;
    checksum(digits, line, length);
    if (memcmp(line, digits, CHECKSUM_DIGITS) != 0)
        return false;
    line[length] = '\0';
    *record = (struct record){.rest = line + BODY_START};
    record->verb = record_next_word(record);
    return true;
}

bool record_has_more(const struct record *record)
{
    return *record->rest && !record->malformed;
}

const char *record_next_word(struct record *record)
{
    char *word = record->rest, *in = word, *out = word;
    record->malformed |= !*word;
    for (; *in && *in != ' '; in++) {
        if (*in != '%') {
            *out++ = *in;
        } else if (hex_digit(in[1]) >= 0 && hex_digit(in[2]) >= 0) {
            *out++ = (char)(hex_digit(in[1]) << 4 | hex_digit(in[2]));
            in += 2;
        }
    }
    record->rest = in + (*in == ' ');
    *out = '\0';
    return word;
}

uint64_t record_next_number(struct record *record)
{
    uint64_t number;
    record->malformed |= !parse_u64(record_next_word(record), &number);
    return record->malformed ? 0 : number;
}
