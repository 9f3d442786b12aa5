/* How many rows of an embedding a tokenizer's files ask for. */
#pragma once

#include "base/buf.h"

struct token_file {
    const char *name;
    /* One more than the highest id in the text. Fails with EINVAL if that is malformed. */
    bool (*count)(const struct buf *text, uint64_t *rows);
};

extern const struct token_file token_files[];
extern const size_t token_file_count;
