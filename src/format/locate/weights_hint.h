/* What a folder's config.json says about which of its files a loader takes. */
#pragma once

#include "base/buf.h"
#include "base/path.h"

#define WEIGHTS_KEY "transformers_weights"

struct weights_hint {
    char name[PATH_MAX];   /* the value of that key, or empty */
    size_t offset, length; /* of its JSON in the text */
    bool is_for_diffusers;
};

/* A text that is no JSON object gives no hint. */
MUST_CHECK bool weights_hint_parse(struct weights_hint *hint, const struct buf *config);
/* Whether transformers accepts this name under the key. */
bool weights_hint_can_name(const char *name);
