/* A model's `__metadata__`: a map that keeps its order. It owns none of its texts. */
#pragma once

#include "base/json.h"
#include "base/map.h"

#define METADATA_KEY "__metadata__"

/* The `value` of any type but a text is its compact JSON. */
enum metadata_type { METADATA_TEXT, METADATA_NUMBER, METADATA_BOOL, METADATA_LIST, METADATA_OTHER };

/* The exact type of a value, or of a list's elements; see typed.h. */
enum value_type {
    VALUE_UNTYPED, /* as every METADATA_TEXT is */
    VALUE_U8,
    VALUE_I8,
    VALUE_U16,
    VALUE_I16,
    VALUE_U32,
    VALUE_I32,
    VALUE_F32,
    VALUE_BOOL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_U64,
    VALUE_I64,
    VALUE_F64,
    VALUE_TYPES,
};
/* Such as "u32". */
const char *value_type_name(enum value_type type);

struct pair {
    const char *key, *value;
    enum metadata_type type;
    uint8_t exact;   /* an enum value_type */
    bool names_type; /* it is written as {"type": ..., "value": ...}, or it would get another */
};

struct metadata {
    VEC(struct pair) pairs;
    struct map by_key;
};

const struct pair *metadata_find(const struct metadata *metadata, const char *key);
const char *metadata_get(const struct metadata *metadata, const char *key);
/* A key that is already there keeps its place. */
MUST_CHECK bool metadata_put(struct metadata *metadata, struct pair pair);
/* The same for a text. */
MUST_CHECK static inline bool metadata_set(struct metadata *metadata, const char *key,
                                           const char *value)
{
    return metadata_put(metadata, (struct pair){key, value});
}
/* Whether it has this key, with this value and type. */
bool metadata_has(const struct metadata *metadata, struct pair pair);
bool metadata_equal(const struct metadata *a, const struct metadata *b);
void metadata_free(struct metadata *metadata);

/* The pair of a member of an object, as yet without an exact type. */
MUST_CHECK bool pair_of_json(struct pair *pair, const char *key, struct json_span value,
                             struct arena *arena);
/*
 * Adds an object's members. For a container that holds only texts, give `converted`: any other
 * value then becomes its JSON as a text, and its key is listed there.
 */
MUST_CHECK bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                              string_list *converted);

/* As in a header, or indented as in `__metadata__.json`. */
void buf_metadata(struct buf *buf, const struct metadata *metadata, bool indented);
