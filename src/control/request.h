/* What a daemon answers: the verbs, and the parts of other commands that need its workspace. */
#pragma once

#include "ops/command.h"

#define VERB_UNMOUNT "umount"
#define VERB_RESUMED "resumed"
#define VERB_CONVERT "convert"
#define VERB_DIFF "diff"
#define VERB_SAME_FILE "same-file"
#define VERB_LIVE_MODEL "live-model"
/* Asks whether the mount has `options`. The server answers it by itself. */
#define VERB_CONFIRM "confirm"

/* NULL if there is none of that name. */
const struct command *request_find_verb(const char *name);
/* Frees the lists, but not the texts in them. */
void request_free(struct request *request);
