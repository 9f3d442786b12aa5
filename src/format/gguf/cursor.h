/* Goes through a GGUF header, whose length only its end tells, with a window on the file. */
#pragma once

#include "base/io.h"
#include "model/metadata.h"

struct gguf_cursor {
    struct file file;
    uint64_t file_size, position;
    char *window; /* the file's bytes from `start` to `end`; free it */
    uint64_t start, end;
    uint64_t shown; /* the length of the values so far, as JSON */
};

/* Fails with EINVAL unless the header can have `count` more parts of `size` bytes. */
MUST_CHECK bool gguf_expect(const struct gguf_cursor *cursor, uint64_t count, uint64_t size);
MUST_CHECK bool gguf_take_number(struct gguf_cursor *cursor, size_t size, uint64_t *number);
/* That of a key or of a tensor. */
MUST_CHECK const char *gguf_take_name(struct gguf_cursor *cursor, struct arena *arena);
MUST_CHECK bool gguf_take_pair(struct gguf_cursor *cursor, struct pair *pair, struct arena *arena);
