/* The two containers that torch.save writes: each has a pickle, and the bytes of its storages. */
#pragma once

#include "format/torch/pickle.h"
#include "format/torch/zip.h"

struct stored_bytes {
    uint64_t offset, size; /* as far as the file has them */
    size_t width;          /* of an element, in the legacy format */
    const char *entry;     /* its name in the zip format, until the pickle is seen to use it */
};

struct torch_file {
    struct pickle_heap heap;
    struct value *root;
    bool big_endian, is_zip;
    VEC(struct stored_bytes) storages;
    struct map by_key;
    struct zip zip;

    /* What the file has besides the checkpoint. */
    struct file_range stray; /* the first such range */
    string_list unused_entries;
};

/* Free it either way. */
MUST_CHECK bool torch_file_read(struct torch_file *torch, struct file file, uint64_t size);
/* A storage that the file lacks has no bytes. */
struct stored_bytes torch_file_find(const struct torch_file *torch, const char *key);
void torch_file_free(struct torch_file *torch);
