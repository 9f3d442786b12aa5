/* Saving, for `commit` and for the commands that end with one. */
#pragma once

#include "edit/cast.h"
#include "ops/command.h"

#define SAVING_HELP                                                                        \
    "  -o shard_size=SIZE   with a folder as the output: reshard it, such as 5G or 500M\n" \
    "  -o carry=GLOB        with a folder as the output: also copy the matching files\n"   \
    "  -o accept=KINDS      save despite warnings of these kinds, such as config+values\n" \
    "  -o backup            keep each file that this commit replaces as FILE.bak\n"        \
    "  -o inplace           write only the changed bytes, into the file itself\n"

/* Refuses options that the commit could not honour. */
MUST_CHECK bool check_saving(struct workspace *ws, const struct request *request);
/* `out` gets a list of edits that were only resumed, and `saved` the path that was saved, if any.
 */
MUST_CHECK bool commit_edits(struct workspace *ws, const struct request *request, bool ends_mount,
                             struct buf *out, struct buf *saved);
/* Both of those, and the output of `commit`. */
enum exit_status save_edits(struct workspace *ws, const struct request *request, bool ends_mount,
                            struct buf *out);

/* `path` is NULL if there was nothing to save, and `cast` if nothing was cast on the way. */
void buf_saved_json(struct buf *out, const char *path, const struct cast_result *cast);
