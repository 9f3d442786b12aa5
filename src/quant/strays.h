/* Tensors outside every group that may still bear on what the quantised weights mean. */
#pragma once

#include "quant/scheme.h"
#include "quant/survey.h"

/* Fails, naming it, if there is one. */
MUST_CHECK bool strays_check(const struct survey *survey, const struct finding *blank);
/* Fails, saying that the tensor looks quantised and cannot be placed. */
bool strays_refuse(const struct quant_config *config, const struct tensor *tensor);
