/* Entries of the metadata that hold a hash of the model's own tensors. */
#pragma once

#include "format/metadata.h"

/*
 * For a model whose tensors have changed: adds a sentence to `warnings`, from `arena`, for each
 * such hash that `after` has kept from `before`.
 */
MUST_CHECK bool content_hash_warnings(const struct metadata *before, const struct metadata *after,
                                      string_list *warnings, struct arena *arena);
