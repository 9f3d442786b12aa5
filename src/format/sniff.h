/* Telling what a file is from its first bytes, whatever its name says. */
#pragma once

#include "base/io.h"

enum file_kind { FILE_SAFETENSORS, FILE_INDEX, FILE_CHECKPOINT };

/* Fails for anything else, saying what it is and what to do. */
MUST_CHECK bool sniff(struct file file, enum file_kind *kind);

/* Whether the file starts as a PyTorch checkpoint does. False if it cannot be read. */
bool sniff_checkpoint(const char *path);

/* Adds the next step to the last error if the file is a zip archive that holds no checkpoint. */
void sniff_advise_on_archive(struct file file, uint64_t size);

/* What a folder without a model holds instead, and what to do, or NULL. */
const char *sniff_folder(const struct listing *listing);
