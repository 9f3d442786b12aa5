/* The formats in which one tensor can be seen. They know nothing of files, workspaces or locks. */
#pragma once

#include "tensor/losses.h"

/* The code of a failure that says: the input is sound so far, but more must follow. */
enum { IMPORT_INCOMPLETE = EINPROGRESS };

enum { NPY_MAX_RANK = 64 }; /* NumPy's own limit */

/* A file on its way into a tensor. */
struct import {
    struct byte_reader input;
    struct byte_writer output;
    /* The tensor's, or zeros for a new one. An input that states a shape changes it. */
    struct spec spec;
    bool is_part; /* so lines of text that spell another shape are refused */

    /* Why the result may not be what the writer meant. */
    struct buf misfit; /* a clause, if the text has another shape; check it with buf_ok() */
    struct losses losses;

    uint64_t shape[NPY_MAX_RANK]; /* room for the spec's */
};

static inline void import_free(struct import *import)
{
    buf_free(&import->misfit);
}
#define AUTO_IMPORT CLEANUP(import_free)

struct view_format {
    const char *folder; /* below .as/ */
    const char *suffix;

    /* The exact size, from the spec alone. Fails with ENOTSUP if the dtype has no such view. */
    bool (*size)(const struct spec *spec, uint64_t *size);

    /* Either: a range inside that size, in constant memory, and in time that follows the range. */
    bool (*read)(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset);
    /* Or: appends all of it, a few MiB at most. That may read the whole tensor. */
    bool (*render)(const struct tensor_reader *tensor, struct buf *out);

    /*
     * NULL unless writable. Writes every byte of the tensor, in constant memory. Fails with EINVAL
     * if the input is malformed or does not fit, and the caller then throws away what was written.
     */
    bool (*import)(struct import *import);

    const struct view_format *companion; /* a second file for each tensor in the same folder */
};

extern const struct view_format npy_view, txt_view, stats_view, png_view, hist_view;
