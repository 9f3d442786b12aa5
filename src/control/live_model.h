/* What a command asks of the daemon when it reads the model out of .as/model by itself. */
#pragma once

#include "control/request.h"

struct live_model {
    uint64_t version;    /* it changes with every edit of the model */
    mode_t denied;       /* with an output: the permissions that no copy may have */
    char name[PATH_MAX]; /* of the file in .as/model that names the model */
};

/*
 * Answers VERB_LIVE_MODEL. With an output in the request, the mount's problems hold it as they
 * would a commit to there, and without `force` its warnings do too.
 */
enum exit_status request_live_model(struct workspace *ws, const struct request *request,
                                    struct buf *out);
/* Reads that answer, and spoils it. */
MUST_CHECK bool live_model_parse(struct live_model *model, struct buf *answer);
