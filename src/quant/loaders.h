/* The types of model that the loaders of each scheme are known to read rightly. */
#pragma once

#include "quant/config.h"
#include "quant/target.h"

/* Refuses any other. A model's own code may read, change or replace the weight of a layer. */
MUST_CHECK bool loaders_check(const struct quant_config *config, const struct target *target);
/* False if that is not known. */
bool loaders_take_split_experts(const struct quant_config *config);
