/* The formats in which one tensor can be seen. They know nothing of files, workspaces or locks. */
#pragma once

#include "tensor/losses.h"

enum import_result {
    IMPORT_DONE,
    IMPORT_INCOMPLETE, /* sound so far, but more must follow; the last error says what */
    IMPORT_FAILED,     /* EINVAL if the input is malformed or does not fit the tensor */
};

/* Why an imported tensor may not be what the writer meant. It starts as zeros. */
struct doubts {
    struct buf misfit; /* a clause, if the text has another shape; check it with buf_ok() */
    struct losses losses;
};

/*
 * Turns a file into a tensor's bytes, in constant memory, and fills in its dtype and shape, from
 * `arena`. `existing` is NULL for a new tensor. On IMPORT_DONE every byte has been written;
 * otherwise the caller throws away what was.
 */
typedef enum import_result importer(const struct byte_reader *input, const struct spec *existing,
                                    const struct byte_writer *output, struct spec *spec,
                                    struct doubts *doubts, struct arena *arena);

struct view_format {
    const char *folder; /* below .as/ */
    const char *suffix;

    /* The exact size, from the spec alone. Fails with ENOTSUP if the dtype has no such view. */
    bool (*size)(const struct spec *spec, uint64_t *size);

    /* Either: a range inside that size, in constant memory, and in time that follows the range. */
    bool (*read)(const struct tensor_reader *tensor, void *data, size_t size, uint64_t offset);
    /* Or: appends all of it, a few MiB at most. That may read the whole tensor. */
    bool (*render)(const struct tensor_reader *tensor, struct buf *out);

    importer *import;      /* NULL unless writable */
    importer *import_part; /* for a part of a tensor, if that takes more care */

    const struct view_format *companion; /* a second file for each tensor in the same folder */
};

extern const struct view_format npy_view, txt_view, stats_view, png_view;
