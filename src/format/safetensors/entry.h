/* A tensor's entry as JSON: in a header, and as the file NAME.json. */
#pragma once

#include "base/json.h"
#include "tensor/spec.h"

struct entry {
    struct spec spec;
    uint64_t begin, end;   /* in a header: its data_offsets */
    const char *true_name; /* in NAME.json: the name behind a stand-in, or NULL */
};

/* A model has few shapes, so its tensors share the latest. All zeros is an empty list. */
struct recent_shapes {
    struct spec specs[8];
    size_t next;
};

/* Reads a header's entry as strictly as the reference does, but lets unknown dtypes through. */
MUST_CHECK bool entry_read(struct entry *entry, struct json *json, struct recent_shapes *shapes,
                           struct arena *arena);
void buf_entry(struct buf *buf, const struct spec *spec, uint64_t begin, uint64_t end);

/* Reads NAME.json as people type it. `is_true_name` tells a stand-in's "name" from an extra. */
MUST_CHECK bool entry_read_file(struct entry *entry, const char *text, size_t length,
                                bool (*is_true_name)(const char *), struct arena *arena);
void buf_entry_file(struct buf *buf, const struct spec *spec, const char *true_name);
