/* `stfs diff`, in the daemon if one of the models is its own. */
#pragma once

#include "control/request.h"

/* The parameters of VERB_DIFF. One model is given as a path, and the other is the mount's. */
enum { DIFF_SORT, DIFF_BEFORE, DIFF_AFTER };

#define DIFF_OF_CODES "its codes and scales are compared as they are stored"

/* `source` is that of either model. Its components are the folders in a GLOB that is a path. */
enum exit_status diff_models(const struct model *before, const struct model *after,
                             const struct source *source, const struct request *request,
                             struct buf *out);
enum exit_status request_diff(struct workspace *ws, const struct request *request, struct buf *out);

/* Appends a text that tells the file from any other. */
MUST_CHECK bool buf_identity(struct buf *out, const char *path);
/* Given a path and such a text, it succeeds if the daemon finds that file there. */
enum exit_status request_same_file(struct workspace *ws, const struct request *request,
                                   struct buf *out);
