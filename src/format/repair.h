/* What -o repair may save, and what it does beyond writing the intact tensors anew. */
#pragma once

#include "format/source.h"

/* Fails if the source is damaged and holds nothing to save, so that repair is no advice either. */
MUST_CHECK bool repair_check_not_empty(const struct source *source);

/* Gives a dtype such as "float32" its proper name. Call it before anything else sees the source. */
MUST_CHECK bool repair_spell_dtypes(struct source *source);
/* Fails for a dtype that no version of the format will have. A merely unknown one passes. */
MUST_CHECK bool repair_check_dtypes(const struct source *source);

/* Creates the file of an index that was missing. It replaces nothing. */
MUST_CHECK bool repair_create_index(const struct source *source);
