/* What config.json says of a tie between the embedding and the head, and how it says otherwise. */
#pragma once

#include "base/buf.h"

/* stfs's own record that an untying has moved T5's scale into its head. */
#define SCALED_HEAD_KEY "head_includes_scale"

struct tie_config {
    bool says_tied, says_untied;
    bool names_class, has_head; /* a class that predicts tokens */
    bool is_encoder_decoder;
    bool has_scaled_head;
};

/* A text that has no data, or is no JSON, says nothing. */
MUST_CHECK bool tie_config_read(struct tie_config *config, const struct buf *text);
/* Appends the text with tie_word_embeddings false, and every other byte as it was. */
MUST_CHECK bool tie_config_untie(struct buf *new, const struct buf *old);
