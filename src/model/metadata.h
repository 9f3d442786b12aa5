/* A model's `__metadata__`: a map that keeps its order. It owns none of its texts. */
#pragma once

#include "base/json.h"
#include "base/map.h"

#define METADATA_KEY "__metadata__"

/* The `value` of any type but a text is its compact JSON. */
enum metadata_type { METADATA_TEXT, METADATA_NUMBER, METADATA_BOOL, METADATA_LIST, METADATA_OTHER };

struct pair {
    const char *key, *value;
    enum metadata_type type;
};

struct metadata {
    VEC(struct pair) pairs;
    struct map by_key;
};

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

/*
 * Adds an object's members. For a container that holds only texts, give `converted`: any other
 * value then becomes its JSON as a text, and its key is listed there.
 */
MUST_CHECK bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                              string_list *converted);

/* As in a header, or indented as in `__metadata__.json`. */
void buf_metadata(struct buf *buf, const struct metadata *metadata, bool indented);
