/* Judging the working folder after a fault or a crash, against the guarantees. */
#pragma once

#include "support/trial.h"

/* Only a commit in place may leave a model that loaders refuse, and recovery must make it new. */
enum outcome { OLD_MODEL, NEW_MODEL, REFUSED_MODEL, BROKEN_MODEL };

/* What a loader finds, without any recovery. */
enum outcome find_outcome(const struct trial *trial);

/* Opens the model as the next mount or command would. NULL on failure. */
struct workspace *recover(const struct trial *trial, enum outcome outcome);

/*
 * Loads, recovers, compares the edits, undoes and redoes them, and commits again. Fails, saying
 * why, if a guarantee was broken. It closes `recovered`, the workspace of a recovery that has run
 * already, which may be NULL.
 */
MUST_CHECK bool guarantees_hold(const struct trial *trial, struct allowance allowance,
                                struct workspace *recovered);

/* Vouches for every flagged file, as `touch` does. */
MUST_CHECK bool touch_all(struct workspace *ws);
