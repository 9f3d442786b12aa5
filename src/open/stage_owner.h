/* Whose edits a stage holds, where the options name it and the model's own path does not. */
#pragma once

#include "open/setup.h"

/* Fails with EBUSY, naming that model, if the stage holds the edits of another. */
MUST_CHECK bool stage_owner_check(struct setup setup);

/*
 * Under -o stage=DIR, a stage is named after the model's whole path. If the model has none,
 * this finds the one from before the model's folder was renamed.
 */
bool stage_owner_find_left_behind(struct setup setup, PATH_OUT(folder));
/* Gives that one its new name, or tells of one that may be the model's. Needs the model's lock. */
MUST_CHECK bool stage_owner_follow_move(struct setup setup, bool *has_edits_elsewhere);
