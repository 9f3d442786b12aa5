/* UTF-8, and the escapes that keep a name from a model harmless wherever it is shown or stored. */
#pragma once

#include "base/buf.h"

#define UTF8_BOM "\xEF\xBB\xBF"

/* The length of the well-formed UTF-8 character at `at`, or 0. */
size_t utf8_char_length(const char *at, const char *end);
bool utf8_valid(const char *text);

/* The code point of the well-formed character of `length` bytes at `at`. */
uint32_t utf8_code_point(const char *at, size_t length);
/* Whether a character steers a terminal, ends a line, or changes the order in which text shows. */
bool is_control_character(uint32_t point);

/* The length of the byte order mark that `text` starts with, or 0. */
size_t bom_length(const char *text, size_t length);
bool looks_like_utf16(const char *text, size_t length);

static inline const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The value of a hexadecimal digit, or -1. */
int hex_digit(char c);

/* Appends `c` as %XX. */
void buf_percent(struct buf *buf, char c);
/* Appends `text` with each %XX decoded. %00, and a % that starts no escape, stay as they are. */
void buf_percent_decoded(struct buf *buf, const char *text, size_t length);

/* Appends `text` with control characters and malformed UTF-8 as \xNN, for a terminal or a log. */
void buf_printable(struct buf *buf, const char *text);

/* Appends a line of a listing: the label in a column of its own, then the text made printable. */
void buf_row(struct buf *out, const char *label, const char *first, const char *joint,
             const char *second);

/* Appends a size as people read it: "12 B", "1.5 GiB". */
void buf_size(struct buf *buf, uint64_t bytes);

/* Whether all of `text` is a decimal number that fits. Records no error. */
MUST_CHECK bool parse_u64(const char *text, uint64_t *value);

/* Whether `word` is among `words`, which single spaces separate. */
bool has_word(const char *words, const char *word);
