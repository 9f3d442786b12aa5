/* What a tensor is, apart from its name and its bytes. */
#pragma once

#include "base/buf.h"
#include "tensor/dtype.h"

struct spec {
    const struct dtype *dtype;
    const uint64_t *shape;
    size_t rank;
    const char *extra; /* other members of its header entry as compact JSON, or NULL */
};

/* The number of elements. Exact for every spec that spec_size() accepts. */
uint64_t spec_count(const struct spec *spec);

/* The size in bytes. Fails on overflow, on half a byte, and on a row that ends inside a block. */
MUST_CHECK bool spec_size(const struct spec *spec, uint64_t *size);

/* A copy that depends on nothing outside the arena. */
MUST_CHECK struct spec *spec_copy(const struct spec *spec, struct arena *arena);

bool spec_same_dtype(const struct spec *a, const struct spec *b);
bool spec_same_shape(const struct spec *a, const struct spec *b);
bool spec_equal(const struct spec *a, const struct spec *b);

/* Appends "[2,3]", with `separator` between the dimensions. */
void buf_shape(struct buf *buf, const struct spec *spec, const char *separator);
/* The members "dtype" and "shape" of an object, which are null without a spec. */
void json_put_spec(struct buf *out, const struct spec *spec);

/* "BF16 [2, 3]", cut short if need be, for messages. */
struct spec_label {
    char text[128];
};
struct spec_label spec_label(const struct spec *spec);
