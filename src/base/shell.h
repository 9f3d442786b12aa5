/* Spelling the commands that a message gives the user to copy. */
#pragma once

#include "base/buf.h"

/* Appends a word, in quotes if a shell needs them. */
void buf_shell_word(struct buf *out, const char *word);
/* Adds NAME, or with a value NAME=VALUE, to a list as -o takes it. */
void buf_option(struct buf *list, const char *name, const char *value);
/* Appends " -o LIST" unless the list is empty. */
void buf_shell_options(struct buf *out, const struct buf *list);
