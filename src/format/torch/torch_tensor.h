/* What the records in a PyTorch pickle say about tensors and their storages. */
#pragma once

#include "expr/gather.h"
#include "format/torch/pickle.h"
#include "tensor/dtype.h"

struct torch_storage {
    struct value *record;
    const char *key;        /* names its bytes in the file */
    const char *dtype_name; /* as PyTorch spells it */
    size_t width;           /* of an element */
    uint64_t start, end;    /* the bytes under that key that it covers */
};

struct torch_tensor {
    struct torch_storage storage;
    const struct dtype *dtype;
    uint64_t offset; /* in the storage. This and the strides are in bytes, and saturate. */
    struct axis axes[AXIS_LIMIT];
    size_t rank;
    bool negated, conjugated;

    bool in_pickle; /* its storage has no key, and the fields below describe it */
    bool big_endian;
    struct pickled_bytes bytes;
};

/* Whether it is a tensor of any kind, or a bare storage. */
bool torch_is_tensor(const struct value *value);
bool torch_is_storage(const struct value *value);
/* NULL if it is no storage, or names none. */
const char *torch_storage_key(const struct value *value);
bool torch_is_parameter(const struct value *value);

static inline bool fail_as_malformed(void)
{
    return FAIL(EINVAL, "its record is malformed");
}

/* Both fail with the reason why it cannot be represented. */
MUST_CHECK bool torch_read_storage(struct value *value, struct torch_storage *storage);
/* This one takes NumPy arrays too. */
MUST_CHECK bool torch_read_tensor(struct value *value, struct torch_tensor *tensor);
