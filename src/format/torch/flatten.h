/* Gives the tensors in a checkpoint's nested dicts, lists and modules their dotted names. */
#pragma once

#include "format/source.h"
#include "format/torch/pickle.h"

struct flattening {
    struct source *source; /* gets a notice or a fault for whatever is left out */
    const char *file_name;
    const char *key; /* as in `struct source_options` */
    /* The name is any bytes, NUL among them, and may come twice. The late ones come last. */
    bool (*take)(void *context, const struct buf *name, struct value *tensor, bool late);
    void *context;
};

/* Fails with ENOKEY if the key is not there, and with EINVAL if it finds no tensor. */
MUST_CHECK bool flatten(const struct flattening *job, const struct pickle_heap *heap,
                        struct value *root);
