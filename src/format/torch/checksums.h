/* Holds the entries of zip checkpoints against their CRC-32. */
#pragma once

#include "format/source.h"

/* All zeros is an empty one. */
struct checksums {
    string_list mismatches; /* a sentence for each of the first few, and one for the rest */
    uint64_t failed;
    bool some_absent; /* the legacy format has none, and torch.save can be told to omit them */
    struct arena arena;
};

/* Reads every file of a checkpoint in full. Free the result either way. */
MUST_CHECK bool checksums_verify(struct checksums *result, const struct source *source);
void checksums_free(struct checksums *result);
