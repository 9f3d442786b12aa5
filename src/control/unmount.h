/* What `stfs umount` asks of the daemon. */
#pragma once

#include "ops/command.h"

/* Answers EXIT_FINDINGS if a commit would save only resumed edits over a model. */
enum exit_status find_resumed(struct workspace *ws, const struct request *request, struct buf *out);
/* Does what comes before the unmount. */
enum exit_status prepare_unmount(struct workspace *ws, const struct request *request,
                                 struct buf *out);
