/* How many rows of an embedding a tokenizer's files ask for. */
#pragma once

#include "base/buf.h"

struct vocabulary_file {
    const char *name;
    /* One more than the highest id in the text. Fails with EINVAL if that is malformed. */
    bool (*count)(const struct buf *text, uint64_t *rows);
};

extern const struct vocabulary_file vocabulary_files[];
extern const size_t vocabulary_file_count;
