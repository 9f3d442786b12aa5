/* Tensors that are copied into the stage, one behind the other in a single staged file. */
#pragma once

#include "workspace/intake.h"

/* Start with the workspace in its intake, and zeros. */
struct copies {
    struct intake intake; /* begun by the first copy */
    uint64_t size;
};

/* Each appends, and says where in `*offset`. The first counts its bytes as progress. */
MUST_CHECK bool copies_add_tensor(struct copies *copies, const struct tensor *tensor,
                                  uint64_t *offset);
MUST_CHECK bool copies_add(struct copies *copies, const void *data, size_t size, uint64_t *offset);
/* After the last copy, and before the first call of copies_bytes(). */
MUST_CHECK bool copies_finish(struct copies *copies);
MUST_CHECK struct expr *copies_bytes(const struct copies *copies, uint64_t offset, uint64_t size);

void copies_free(struct copies *copies);
