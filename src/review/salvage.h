/* Making a model of what could be read of a damaged journal. */
#pragma once

#include "workspace/workspace.h"

/*
 * Nobody can mend such a draft, so this takes back the edits of every file that has a problem, and
 * names it. Bytes that can still be read become a scratch file. Takes the locks.
 */
MUST_CHECK bool salvage_drop_problems(struct workspace *ws, const char *output);
