/* The words of format 2 that its writer and its reader share. None of them may ever change. */
#pragma once

#include "draft/change.h"

extern const char *const change_kind_words[CHANGE_KINDS];

/* NULL if this release has no such kind of expression. Counting up from 0 finds them all. */
const struct expr_kind *expr_kind_at(size_t position);
const struct expr_kind *expr_kind_named(const char *name);

/*
 * The rest of stfs relies on these rules, so the reader refuses a record that breaks them. The
 * writer asks too, since one such record would put every edit out of reach.
 */
bool is_storable_path(const char *path);
bool is_storable_face(const struct face *face, const struct detail *fields);
