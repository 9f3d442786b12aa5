/*
 * What each edit meant in stfs 0.1.0. Format 1 stores edits, not their effects, so its stages mean
 * what these rules say. They are frozen, faults included: mend the rules in draft/ instead.
 *
 * They need the gate and the exclusive lock. A failure leaves a part done.
 */
#pragma once

#include "draft/draft.h"

MUST_CHECK struct node *old_create(struct draft *draft, struct node *folder, const char *name,
                                   struct face face);
MUST_CHECK bool old_remove(struct draft *draft, struct node *node);
MUST_CHECK bool old_rename(struct draft *draft, struct node *node, struct node *folder,
                           const char *name);
/* Puts back the source's tensor or tie, or with METADATA_KEY its metadata. */
MUST_CHECK bool old_restore(struct draft *draft, const char *name);
/* Sets the NAME.bin `name` and its NAME.json together. */
MUST_CHECK struct node *old_set_tensor(struct draft *draft, struct node *folder, const char *name,
                                       struct expr *bytes, const struct spec *spec);
MUST_CHECK bool old_switch_layout(struct draft *draft);
