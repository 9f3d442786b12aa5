/*
 * A strict JSON cursor in front of cJSON.
 *
 * cJSON alone accepts malformed UTF-8 and trailing text, rounds integers above 2^53, and needs
 * about eight times a document's size in memory. So this cursor checks the grammar, walks the
 * structure in place and reads integers exactly, and hands cJSON the strings to decode and encode.
 *
 * The first failure is recorded with its line and column; every later call then returns false.
 */
#pragma once

#include "base/buf.h"

/* As in the reference library, where the 128th level is one too many. */
enum { JSON_MAX_DEPTH = 127 };

struct json {
    const char *start, *at, *end;
    unsigned depth;
    bool entered; /* nothing of the innermost container has been read */
    bool failed;
    bool takes_nonfinite; /* NaN and Infinity are numbers, as in Python */
};

/* A piece of the document as it is written: a string includes its quotes. */
struct json_span {
    const char *at;
    size_t length;
};

struct json json_open(const char *text, size_t length);
/* For a file that someone typed: skips a byte order mark, and names UTF-16 as such. */
struct json json_open_typed(const char *text, size_t length);

/* Steps to the next value, and returns its first character; NUL at the end or after a failure. */
char json_skip_space(struct json *json);
/* The same, and quick for headers, which are mostly written without white space. */
static inline char json_peek(struct json *json)
{
    if (json->failed || json->at == json->end || *json->at <= ' ')
        return json_skip_space(json);
    return *json->at;
}
/* Whether the document is sound so far and only white space is left. */
MUST_CHECK bool json_finish(struct json *json);
/* Fails the cursor at its position. */
bool json_fail(struct json *json, const char *format, ...) PRINTF(2);

/* Steps into an object ('{') or an array ('['). */
bool json_enter(struct json *json, char bracket);
/* Steps to the next member's value, or the next element. False after the last and on failure. */
bool json_member(struct json *json, struct json_span *key);
bool json_element(struct json *json);

bool json_string(struct json *json, struct json_span *string);
bool json_u64(struct json *json, uint64_t *value);
/* Any value; `value` may be NULL. */
bool json_skip(struct json *json, struct json_span *value);

/* Whether a string is `text`, which is printable ASCII without quotes and backslashes. */
bool json_spells(struct json_span string, const char *text);
/* The same, for a `text` that is not empty. The first letter settles most of them. */
static inline bool json_is(struct json_span string, const char *text)
{
    return (string.at[1] == *text || string.at[1] == '\\') && json_spells(string, text);
}
/* The text of a string. Fails on \u0000, which C strings and file names cannot hold. */
MUST_CHECK char *json_decode(struct json_span string, struct arena *arena);
/* Appends the bytes of a string, NULs too. */
void json_decode_bytes(struct json_span string, struct buf *bytes);

/* Appends `text` as a string that is safe on a terminal. Malformed UTF-8 becomes U+FFFD. */
void buf_json_string(struct buf *buf, const char *text);
/* The same for a model's files, where only what JSON demands is escaped, as other writers do. */
void buf_json_stored(struct buf *buf, const char *text);
/* The same for bytes that may hold NULs. If they are no UTF-8, it appends nothing and says so. */
MUST_CHECK bool buf_json_bytes(struct buf *buf, const char *bytes, size_t size);
/* Appends sound JSON without its white space, or with just a space after each ':' and ','. */
void buf_json_compact(struct buf *buf, struct json_span value, bool spaced);
