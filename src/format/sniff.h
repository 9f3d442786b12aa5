/* Telling what a file is from its first bytes, whatever its name says. */
#pragma once

#include "base/io.h"

enum file_kind { FILE_SAFETENSORS, FILE_INDEX, FILE_CHECKPOINT };

/* Fails for anything else, saying what it is and what to do. */
MUST_CHECK bool sniff(struct file file, enum file_kind *kind);

/* Whether the file starts as a PyTorch checkpoint does. False if it cannot be read. */
bool sniff_checkpoint(const char *path);
