/* The files beside an adapter, which may hold more of what was trained. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/* The first that may hold trained weights, or "". */
MUST_CHECK bool adapter_find_trained_file(const struct adapter *adapter, PATH_OUT(path));
/* Takes along what it can, and warns of the rest. */
MUST_CHECK bool adapter_survey_folder(struct merging *merging, const struct adapter *adapter);

/* adapter_tokenizer.c */
MUST_CHECK bool adapter_take_tokenizer(struct merging *merging, const char *folder);
/* Leaves `*id` as it is unless the tokenizer in the folder has a token to pad with. */
MUST_CHECK bool adapter_find_padding(struct merging *merging, const char *folder, uint32_t *id);
