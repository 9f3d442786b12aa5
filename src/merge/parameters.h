/* Factors that PEFT has for a parameter, by target_parameters, and not for a layer. */
#pragma once

#include "merge/adapter.h"

/* How much of a module's name is the wrappers that PEFT nests, one for each further parameter. */
size_t wrappers_length(const char *module, size_t length, size_t *depth);
/* Sets `parameter` if the config names one for the patch's module at that depth. */
MUST_CHECK bool patch_find_parameter(const struct adapter *adapter, struct patch *patch,
                                     size_t depth);
/* For a patch that has its rank and a parameter: sets `experts` by the rank of the config. */
MUST_CHECK bool patch_count_experts(const struct lora_settings *settings, struct patch *patch);
