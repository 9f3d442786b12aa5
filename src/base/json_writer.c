#include "base/json_writer.h"

#include <math.h>

#include "base/json.h"

void json_put_key(struct buf *out, const char *key)
{
    /* No value ends in one of these, so the text itself tells whether a comma is due. */
    int last = out->length && !out->failed ? (unsigned char)out->data[out->length - 1] : '\n';
    if (last != '\n' && last != '{' && last != '[' && last != ' ')
        buf_add(out, ", ", 2);
    if (!key)
        return;
    buf_json_string(out, key);
    buf_add(out, ": ", 2);
}

void json_begin_object(struct buf *out, const char *key)
{
    json_put_key(out, key);
    buf_char(out, '{');
}

void json_end_object(struct buf *out)
{
    buf_char(out, '}');
}

void json_begin_list(struct buf *out, const char *key)
{
    json_put_key(out, key);
    buf_char(out, '[');
}

void json_end_list(struct buf *out)
{
    buf_char(out, ']');
}

void json_end_line(struct buf *out)
{
    buf_str(out, "}\n");
}

void json_put_null(struct buf *out, const char *key)
{
    json_put_key(out, key);
    buf_str(out, "null");
}

void json_put_bool(struct buf *out, const char *key, bool value)
{
    json_put_key(out, key);
    buf_str(out, value ? "true" : "false");
}

void json_put_count(struct buf *out, const char *key, uint64_t count)
{
    json_put_key(out, key);
    buf_u64(out, count);
}

void json_put_real(struct buf *out, const char *key, double value)
{
    json_put_key(out, key);
    if (isfinite(value))
        buf_printf(out, "%.17g", value);
    else
        buf_str(out, "null");
}

void json_put_text(struct buf *out, const char *key, const char *text)
{
    json_put_key(out, key);
    if (text)
        buf_json_string(out, text);
    else
        buf_str(out, "null");
}

void json_put_texts(struct buf *out, const char *key, const string_list *texts)
{
    json_begin_list(out, key);
    VEC_EACH (text, texts)
        json_put_text(out, NULL, *text);
    json_end_list(out);
}

void json_put_counts(struct buf *out, const char *key, const uint64_t *counts, size_t length)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < length; i++)
        json_put_count(out, NULL, counts[i]);
    json_end_list(out);
}
