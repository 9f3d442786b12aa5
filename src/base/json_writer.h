/*
 * Writes the JSON that commands print: on one line, and safe on a terminal.
 *
 * Each function appends one value to a `struct buf`, with the comma that it needs. `key` names the
 * value in an object, and is printable ASCII. It is NULL in a list, and at the top.
 */
#pragma once

#include "base/buf.h"

void json_begin_object(struct buf *out, const char *key);
void json_end_object(struct buf *out);
void json_begin_list(struct buf *out, const char *key);
void json_end_list(struct buf *out);
/* Ends the object at the top, and its line. */
void json_end_line(struct buf *out);

void json_put_null(struct buf *out, const char *key);
void json_put_bool(struct buf *out, const char *key, bool value);
void json_put_count(struct buf *out, const char *key, uint64_t count);
/* With all its digits. NaN and Inf become null. */
void json_put_real(struct buf *out, const char *key, double value);
/* NULL becomes null. */
void json_put_text(struct buf *out, const char *key, const char *text);
void json_put_texts(struct buf *out, const char *key, const string_list *texts);
void json_put_counts(struct buf *out, const char *key, const uint64_t *counts, size_t length);
/* Begins a value that the caller appends, as when its key is a name from a model. */
void json_put_key(struct buf *out, const char *key);
