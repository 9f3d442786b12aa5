/* Every -o option, and what each family of commands does with it on each kind of target. */
#pragma once

#include "cli/values.h"

enum treatment {
    HONOURED = 'y',
    FOR_CHECKPOINTS = 'c', /* honoured if the source is a PyTorch checkpoint, and else refused */
    FOR_QUANTISED = 'q',   /* the same for a quantised model */
    IF_REPEATED = '=',     /* accepted if the mount has it already, and else refused */
    REFUSED = '-',
};

struct mount_option {
    const char *name;
    const char *cells;
    struct setting setting;
};

/* Returns NULL if there is none, and `*similar` is then a name like it, or NULL. */
const struct mount_option *option_find(const char *name, const char **similar);
/* NULL past the last. */
const struct mount_option *option_at(size_t position);
enum treatment option_treatment(const struct mount_option *option, enum family family,
                                bool on_mount);
/* Appends the names of those that are honoured, separated by commas. */
void buf_honoured_options(struct buf *out, enum family family, bool on_mount);
