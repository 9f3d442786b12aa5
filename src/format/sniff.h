/* Telling what a file is from its first bytes, whatever its name says. */
#pragma once

#include "format/container.h"

/* Gives NULL for an index. Fails for anything else, saying what it is and what to do. */
MUST_CHECK bool sniff(struct file file, const struct container **container);

/* Whether the file starts as a PyTorch checkpoint does. False if it cannot be read. */
bool sniff_checkpoint(const char *path);

/* What a folder without a model holds instead, and what to do. */
const char *sniff_folder(const struct listing *listing);
