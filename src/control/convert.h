/* `stfs convert`: a commit to a new output, perhaps with a cast that is never staged. */
#pragma once

#include "commit/commit.h"
#include "control/request.h"

/* `how` says what kind of commit it is, and the request says all else. */
enum exit_status request_convert(struct workspace *ws, const struct request *request,
                                 struct commit_request how, struct buf *out);

/* A read-only mount shows a damaged model, which needs -o repair to be copied. Takes the lock. */
MUST_CHECK bool convert_check_damage(struct workspace *ws, const struct request *request);
