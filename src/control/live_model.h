/* What a command asks of the daemon when it reads the model out of .as/model by itself. */
#pragma once

#include "control/request.h"

/* Its texts lie in `answer`. */
struct live_model {
    struct buf answer;
    uint64_t version; /* it changes with every edit of the model */
    const char *name; /* of the file in .as/model that names the model */
    bool tree;        /* as in struct naming */

    /* With an output: */
    mode_t denied;        /* the permissions that no copy may have */
    const char *saved_as; /* the file that would name the model there */
    string_list files;    /* the companions that it would get */
};

/*
 * Answers VERB_LIVE_MODEL. With an output in the request, the mount's problems and checksums hold
 * it as they would a commit to there, and without `force` its warnings do too. Without one,
 * `opening.verify` asks for the checksums alone.
 */
enum exit_status request_live_model(struct workspace *ws, const struct request *request,
                                    struct buf *out);
/* Reads its `answer`. */
MUST_CHECK bool live_model_parse(struct live_model *model);
void live_model_free(struct live_model *model);
#define AUTO_LIVE_MODEL CLEANUP(live_model_free)
