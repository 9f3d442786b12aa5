/* Reading all that a workspace shows. */
#pragma once

#include "harness.h"
#include "workspace/open.h"

/*
 * Reads both ends of every file, at once and in pieces, and has the edits reviewed as for a commit.
 * Returns a digest of the paths, sizes and bytes. Takes the gate.
 */
uint64_t check_files(struct workspace *ws);
