/* What `stfs discard GLOB` means, as effects. Needs the gate, and changes nothing. */
#pragma once

#include "draft/globs.h"
#include "draft/ties.h"

struct restored_name {
    const char *name;
    const char *from; /* the name that its tensor has now, if that is another */
};

/* Its texts live in the change, or in the source. */
struct restoration {
    VEC(struct restored_name) restored;
    string_list dropped; /* names that the source lacks, and whose files go */
};
void restoration_free(struct restoration *done);

/*
 * Selects the names that match, now or in the source, and the tensors that have or had them. Then
 * it clears those names, and puts those tensors and ties back as the source has them. Fails with
 * ENOENT if a pattern matches nothing.
 */
MUST_CHECK bool restore_matching(struct change *change, const struct draft *draft,
                                 struct typed_ties *typed, struct globs *globs,
                                 struct restoration *done);
