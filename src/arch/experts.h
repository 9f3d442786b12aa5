/* What the name of a tensor says of a mixture of experts, and how loaders store the experts. */
#pragma once

#include "base/util.h"

#define EXPERTS_PART "experts"
#define FUSED_UP "gate_up_proj"
#define FUSED_DOWN "down_proj"

enum expert_role {
    EXPERT_NONE,
    EXPERT_ONE,    /* it is one expert's, whose number follows "experts." */
    EXPERT_ALL,    /* it has the experts along its first axis */
    EXPERT_ROUTER, /* it has a row or a value for each */
    EXPERT_APART,  /* it is the same for any experts, as a shared one is */
};

/* The length of the start of a name that its experts and their router share, or 0. */
size_t mixture_prefix_length(const char *name);
/* `rest` is what follows that start. */
enum expert_role expert_role_of(const char *rest);

/* The names in a layer's mixture when its experts are separate, and when they are fused. */
struct expert_layout {
    const char *types;
    const char *pieces[3];  /* the gate, up and down weights of one expert; it may have no gate */
    const char *modules[2]; /* of the mixture, if its name differs */
    const char *routers[2]; /* likewise */
};

/* NULL unless transformers loads both. Without a `type`, a tensor's name decides. */
const struct expert_layout *expert_layout_of(const char *type, const char *name);
