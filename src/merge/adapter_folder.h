/* The files beside an adapter, which may hold more of what was trained. */
#pragma once

#include "merge/merging.h"

/* Takes along what it can, and warns of the rest. */
MUST_CHECK bool adapter_survey_folder(struct merging *merging, const struct source *adapter);

/* adapter_tokenizer.c */
MUST_CHECK bool adapter_take_tokenizer(struct merging *merging, const char *folder);
