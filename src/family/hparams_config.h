/* A model's hparams from its config.json, and back. */
#pragma once

#include "family/hparams.h"

/* Fails with EINVAL on an architecture or a setting that is not known. Free `hp` either way. */
MUST_CHECK bool hparams_read_config(struct hparams *hp, const struct buf *text, bool is_strict);
/* Appends the members that are about the architecture to an object; see config_put_key(). */
MUST_CHECK bool hparams_write_config(const struct hparams *hp, struct buf *config);
