/* A model's hparams from its config.json, and back. */
#pragma once

#include "family/hparams.h"

enum config_use {
    CONFIG_OF_BASE,    /* an adapter's base, of which only the sizes count */
    CONFIG_TO_COMPARE, /* with the keys of a GGUF */
    CONFIG_TO_CONVERT, /* llama.cpp must follow every setting */
};

/* Fails with EINVAL on an architecture or a setting that is not known. Free `hp` either way. */
MUST_CHECK bool hparams_read_config(struct hparams *hp, const struct buf *text,
                                    enum config_use use);
/* Appends the members that are about the architecture to an object; see config_put_key(). */
MUST_CHECK bool hparams_write_config(const struct hparams *hp, struct buf *config);
