/* Making config.json say which modules are quantised, and how. */
#pragma once

#include "quant/config.h"
#include "quant/module_states.h"
#include "quant/target.h"

/*
 * Appends the new text. `choice` is for the modules of NEW_GROUP, and has no target if there are
 * none. Settings that the config has already are kept. Refuses any that it cannot extend.
 */
MUST_CHECK bool config_write(struct buf *text, const struct quant_config *config,
                             struct module_states *states, struct target_choice choice);
