/* Finding what was probably meant. Start with all zeros, and offer each valid word. */
#pragma once

#include "base/util.h"

struct suggestion {
    const char *word; /* NULL while none has come close */
    size_t distance;
};

void suggest(struct suggestion *best, const char *typed, const char *candidate);
