/* The same directory as a mount shows, but in a plain folder, for machines without FUSE. */
#pragma once

#include "model/workspace.h"

/* Writes the tree into `folder`, which is made if need be and must be empty. */
MUST_CHECK bool plain_unpack(struct workspace *ws, const char *folder);

/* A workspace whose tree is `folder`, ready to be committed to `options->output`. */
MUST_CHECK struct workspace *plain_open(const char *folder, const struct model_options *options);
