/* The review of what `convert` writes when that is another form of the model. */
#pragma once

#include "family/translation.h"
#include "review/review.h"

/* All zeros is an empty one. */
struct translated {
    struct review review; /* it has what saving needs: a plan, a layout and no companions */
    struct gguf_base gguf;
};

/* `original` has passed, and outlasts the result. What cannot be converted is an ERROR_REQUEST. */
MUST_CHECK bool translated_build(struct translated *translated, struct review *original,
                                 struct translation how);
void translated_free(struct translated *translated);
