/*
 * Pickle's protocol 2, which torch.save uses, has no bytes. It writes each byte as a Latin-1
 * character in UTF-8, so as one byte or two. An index makes any part of such a text quick to find.
 */
#pragma once

#include "base/io.h"

struct latin1 {
    uint64_t offset, stored_size; /* of the text in its file */
    uint64_t size;                /* of the bytes that it stands for */
    uint64_t starts[];            /* where in the text each block of them begins */
};

/* Reads the whole text once. Fails with EINVAL if it does not stand for bytes. */
MUST_CHECK const struct latin1 *latin1_index(struct arena *arena, struct file file, uint64_t offset,
                                             uint64_t stored_size);

/* The range must lie within `text->size`. */
MUST_CHECK bool latin1_read(const struct latin1 *text, struct file file, void *data, size_t size,
                            uint64_t offset);
