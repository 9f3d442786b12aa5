/*
 * A commit of a folder of symlinks leads the files behind them through a switch link in that
 * folder; see base/switched_file.h. If the commit is cut off and the folder then goes, those files
 * lead nowhere, and their bytes lie hidden beside them.
 */
#pragma once

#include "base/io.h"

/*
 * Fails with EINVAL, saying what to rename, if the model at `path` may have such files. stfs
 * renames nothing itself, since the folder may only have been moved, and then knows the outcome.
 */
MUST_CHECK bool check_no_stranded_links(const char *path);
