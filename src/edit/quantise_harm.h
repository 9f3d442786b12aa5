/* What a quantisation ruins, as notes that hold the commit. */
#pragma once

#include "edit/recode.h"
#include "quant/quantise.h"

/* Changes the notes of the weights that the quantisation takes, and tells the user of new ones. */
MUST_CHECK bool quantise_harm_note(struct recoding *recoding, const struct picks *picks,
                                   const char *scheme);
