/* What a config's `model_type` says of a model, beyond what its settings and its names do. */
#pragma once

#include "arch/config.h"

/* How the weights that are named like GPT-2's are stored. */
enum layer_kind {
    LAYERS_UNKNOWN,
    LAYERS_LINEAR, /* [outputs, inputs] */
    LAYERS_CONV1D, /* [inputs, outputs] */
};

/* A tensor that holds all experts, and the weights of one expert that lie side by side in it. */
struct fusion {
    const char *name, *pieces[2];
    size_t across;
};

struct architecture {
    const char *type;
    enum layer_kind layers;
    uint64_t period; /* each layer of that many has full attention, unless the config says more */
    /* Makers split some tensors before they quantise. A list of fusions ends without a name. */
    const struct fusion *fusions;
    const char *pieces; /* a glob for those that stfs cannot join again, or NULL */
};

/* A type that is not in the table, or NULL, gives a row of zeros. */
const struct architecture *architecture_named(const char *type);
const struct architecture *architecture_of(const struct settings *config);
