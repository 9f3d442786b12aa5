/* GPT-2 and its kin keep weights as [inputs, outputs], which makers turn before they quantise. */
#pragma once

#include "arch/architectures.h"
#include "quant/scheme.h"

/* What the config says of the model's layers. All zeros is an empty one. */
struct conv1d {
    enum layer_kind whole;
    enum layer_kind unplaced; /* of a part whose key no tensor's name starts with */
    struct map parts;         /* from the key of any other part to its kind */
};

MUST_CHECK bool conv1d_read(struct conv1d *conv1d, const struct quant_config *config,
                            const struct model *model);
void conv1d_free(struct conv1d *conv1d);

/* How a dense matrix of this name is stored. */
enum layer_kind conv1d_kind_of(const struct conv1d *conv1d, const char *name);
/* Transposes the group if it is such a weight. Fails if that cannot be told. */
MUST_CHECK bool conv1d_turn_back(struct finding *finding);
