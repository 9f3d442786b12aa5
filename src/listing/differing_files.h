/* How the configs and tokenizers of two models differ. */
#pragma once

#include "base/util.h"

struct compared_folder {
    const char *given; /* what the user calls the model */
    const char *path;
};

/*
 * Gives a notice for each setting that differs, and none for the spelling of its JSON or the
 * version of its writer. If a folder has no such file at all, there is nothing to say, and
 * `first_asked` is the one to look into first. With `as_dense`, a quantisation does not count.
 */
void notice_differing_files(const struct compared_folder sides[2], size_t first_asked,
                            bool as_dense);
