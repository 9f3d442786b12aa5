/* Holds the entries of zip checkpoints against their CRC-32. */
#pragma once

#include "format/source.h"

/* All zeros is an empty one. */
struct checksums {
    string_list mismatches; /* a sentence for each of the first few, and one for the rest */
    uint64_t failed;
    bool some_absent; /* the legacy format has none, and torch.save can be told to omit them */
    bool *is_damaged; /* for each tensor of the source */
    struct arena arena;
};

/* Reads every file of a checkpoint in full. Free the result either way. */
MUST_CHECK bool checksums_verify(struct checksums *result, const struct source *source);
/* The same, but it skips the storages that no `wanted` tensor lies in. NULL wants them all. */
MUST_CHECK bool checksums_verify_tensors(struct checksums *result, const struct source *source,
                                         const bool *wanted);
void checksums_free(struct checksums *result);

/* While opening: makes a fault of each wrong checksum, and marks the tensors behind it as lost. */
MUST_CHECK bool checksums_drop_damaged(struct source *source);
