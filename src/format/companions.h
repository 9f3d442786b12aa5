/* The files that go with a model: its config, its tokenizer, and the like. */
#pragma once

#include "base/io.h"

/*
 * The config, tokenizer and other files beside `model`, without any weights, and the subfolders
 * that loaders read. None unless it lies in a model folder: one that the user named, or that has an
 * index or a *config.json.
 */
MUST_CHECK bool list_companions(const char *model, bool folder_was_named, struct listing *found);
/* The files and folders that come along with such a subfolder, weights included. */
MUST_CHECK bool list_inside_companion(const char *folder, struct listing *found);
/* Names the symlinks that both lists leave out because they lead into a mount. */
void report_unreachable_companions(const char *folder);
