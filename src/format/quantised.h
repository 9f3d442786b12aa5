/* Telling quantised weights and their scales from other tensors, by names and dtypes alone. */
#pragma once

#include "tensor/spec.h"

enum quantised_role {
    QUANTISED_NOT,
    QUANTISED_WEIGHT, /* its stored values mean something only together with its scales */
    QUANTISED_SCALE,  /* or an offset, or a table of codes */
};

struct named_spec {
    const char *name;
    const struct spec *spec;
    enum quantised_role role;
};

/* Sets the role of each. A weight and its scales tell of each other, so pass the whole model. */
MUST_CHECK bool quantised_find_roles(struct named_spec *tensors, size_t count);
