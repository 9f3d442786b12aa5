/* How sentence-transformers makes one embedding of a text's: modules.json, and a module's config.
 */
#pragma once

#include "family/hparams.h"
#include "vocab/vocab.h"

#define MODULES_FILE "modules.json"
#define POOLING_FILE "1_Pooling/config.json"

/* Fails with EINVAL for a module or a way of pooling that llama.cpp lacks. */
MUST_CHECK bool pooling_read(struct hparams *hp, struct vocab_files files);
/* Appends the texts of those two files, for a model that pools. */
void pooling_write(const struct hparams *hp, struct buf *modules, struct buf *config);
