/* The words of format 2 that its writer and its reader share. None of them may ever change. */
#pragma once

#include "draft/change.h"

extern const char *const change_kind_words[CHANGE_KINDS];

/* NULL if this release has no such kind of expression. */
const struct bytes_kind *bytes_kind_named(const char *name);
