/* The keys of settings that are understood, or known to leave the weights as they are. */
#pragma once

#include "quant/config.h"

/* Settings that belong to one weight. */
#define COMFY_LAYER "comfy layer"
#define BNB_STATE "bitsandbytes state"

/* Fails, naming it, on any other key. `kind` is a method, or one of the above. */
MUST_CHECK bool keys_check(const struct settings *settings, const char *kind);
/* The same for the entries of the metadata that hold the settings of a quantisation. */
MUST_CHECK bool keys_check_header(const struct quant_config *config, const struct model *model);
