/*
 * Metadata whose values have exact types, as GGUF's have.
 *
 * A value is kept as JSON in one spelling, so equal values are equal texts, and a vocabulary is one
 * block of memory. A number has the fewest digits that give its bits back. Those that JSON lacks
 * are "NaN", "Infinity" and "-Infinity". Whatever else it cannot say, such as a string that is no
 * UTF-8, is {"hex": "ITS BYTES"}.
 */
#pragma once

#include "model/metadata.h"

/* The bytes of a value in a file; 0 for a string or a list. */
size_t value_size(enum value_type type);
/* Appends the JSON of one value that is no list. A number's bytes are little-endian. */
void buf_value(struct buf *json, enum value_type type, const void *bytes, size_t size);
/* The reverse. Fails with EINVAL if the next value does not fit the type. */
MUST_CHECK bool value_parse(struct json *json, enum value_type type, struct buf *bytes);
/* Appends the JSON of a pair's value so that it is safe for a terminal. */
void buf_shown_value(struct buf *out, const char *json);
/* A cursor on the value of a pair that is no METADATA_TEXT. */
struct json value_open(const struct pair *pair);
/* The pair of one value that is no list, from its bytes. */
MUST_CHECK bool pair_of_value(struct pair *pair, const char *key, enum value_type type,
                              const void *bytes, size_t size, struct arena *arena);

/* Setting values. These keep `key`. For a string there is metadata_set(). */
MUST_CHECK bool metadata_set_integer(struct metadata *metadata, const char *key,
                                     enum value_type type, int64_t value, struct arena *arena);
MUST_CHECK bool metadata_set_f32(struct metadata *metadata, const char *key, float value,
                                 struct arena *arena);
MUST_CHECK bool metadata_set_bool(struct metadata *metadata, const char *key, bool value);

/* A list that is being built. Start with its type alone. */
struct value_list {
    enum value_type type;
    struct buf json;
};
/* As buf_value(), so also for a string. */
void list_add(struct value_list *list, const void *bytes, size_t size);
/* For a list of integers or of booleans. The value fits its type. */
void list_add_integer(struct value_list *list, int64_t value);
void list_add_f32(struct value_list *list, float value);
/* These free the list either way. */
MUST_CHECK bool pair_of_list(struct pair *pair, const char *key, struct value_list *list,
                             struct arena *arena);
MUST_CHECK bool metadata_set_list(struct metadata *metadata, const char *key,
                                  struct value_list *list, struct arena *arena);
void value_list_free(struct value_list *list);

/* Getting values. If the key is missing or holds something else, these set and record nothing. */
const char *metadata_text(const struct metadata *metadata, const char *key);
bool metadata_count(const struct metadata *metadata, const char *key, uint64_t *value);
bool metadata_real(const struct metadata *metadata, const char *key, double *value);
bool metadata_bool(const struct metadata *metadata, const char *key, bool *value);
bool metadata_list_length(const struct metadata *metadata, const char *key, uint64_t *length);
/* Steps into a list. Go on with json_element(), and value_parse() or value_parse_real(). */
bool metadata_list(const struct metadata *metadata, const char *key, struct json *json);

/* The next value of a list of numbers or booleans. */
MUST_CHECK bool value_parse_real(struct json *json, double *value);
