/* PEFT's trainable tokens: single rows of an embedding or a head, which replace TARGET's. */
#pragma once

#include "merge/adapter.h"

/* Gives a patch of that kind its `tokens`. Fails with EINVAL if the config does not fit it. */
MUST_CHECK bool tokens_read(struct adapter *adapter, struct patch *patch);
/* How many rows a table of `*rows` has afterwards. Fails with EINVAL if that would leave a gap. */
MUST_CHECK bool tokens_count_rows(const struct patch *patch, const char *name, uint64_t *rows);

/* The table's rows that the patch replaces, in the patch's order. */
MUST_CHECK struct expr *tokens_gather(const struct patch *patch, struct expr *table);
/* The table with those rows in their places. */
MUST_CHECK struct expr *tokens_spread(const struct patch *patch, struct expr *table,
                                      struct expr *rows);
