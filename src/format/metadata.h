/* A model's `__metadata__`: a map of strings that keeps its order. It owns none of them. */
#pragma once

#include "base/json.h"
#include "base/map.h"

#define METADATA_KEY "__metadata__"

struct pair {
    const char *key, *value;
};

struct metadata {
    VEC(struct pair) pairs;
    struct map by_key;
};

const char *metadata_get(const struct metadata *metadata, const char *key);
/* A key that is already there keeps its place. */
MUST_CHECK bool metadata_set(struct metadata *metadata, const char *key, const char *value);
bool metadata_equal(const struct metadata *a, const struct metadata *b);
void metadata_free(struct metadata *metadata);

/* Adds an object's members. A non-string becomes its JSON text, and its key is `converted`. */
MUST_CHECK bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                              string_list *converted);

/* As in a header, or indented as in `__metadata__.json`. */
void buf_metadata(struct buf *buf, const struct metadata *metadata, bool indented);
