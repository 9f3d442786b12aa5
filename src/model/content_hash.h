/* Some writers put a hash of the tensors into the metadata, and sites identify a model by it. */
#pragma once

#include "model/metadata.h"

/* A hash of another file, such as the base model, is none. */
bool is_content_hash(struct pair entry);
