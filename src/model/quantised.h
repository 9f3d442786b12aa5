/* Telling quantised weights and their scales from other tensors, by names and dtypes alone. */
#pragma once

#include "model/model.h"

enum quantised_role {
    QUANTISED_NOT,
    QUANTISED_WEIGHT, /* its stored values mean something only together with its scales */
    QUANTISED_SCALE,  /* or zeros, a group index, a table of codes, and so on */
};

/* What a scale is to its weight. */
enum scale_use {
    SCALE_GRID,  /* each of its values is for a block, and its axes start as the weight's do */
    SCALE_TABLE, /* it holds for the whole weight, in any shape */
    SCALE_SHAPE, /* it states the weight's shape */
    SCALE_ACTIVATIONS, /* the weight means the same without it */
};

struct named_spec {
    const char *name;
    const struct spec *spec;
    enum quantised_role role;

    struct named_spec *scales; /* the first of a weight's */
    /* The rest is for a scale. */
    struct named_spec *weight, *next;
    const char *ending; /* the same for the like scales of two weights */
    enum scale_use use;
};

/* Sets the role of each. A weight and its scales tell of each other, so pass the whole model. */
MUST_CHECK bool quantised_find_roles(struct named_spec *tensors, size_t count);
/* The same for the tensors of a model. The caller frees the result. */
MUST_CHECK struct named_spec *quantised_roles_of(const struct model *model);

/* Whether a quantised module's tensor with this last part has nothing to do with its weight. */
bool quantised_is_unrelated(const char *part);

/* What a name tells by itself, whatever other tensors there are. */
enum scale_sign {
    SIGN_OF_GROUP = 1 << 0,       /* no dense model has such a tensor */
    SIGN_OF_SCALES = 1 << 1,      /* a loader applies it as the quantisation's settings say */
    SIGN_OF_ACTIVATIONS = 1 << 2, /* it goes with a group, but says nothing about its weight */
};

struct scale_name {
    const char *ending;
    unsigned signs;
};
/* The last has no ending. */
extern const struct scale_name scale_names[];

bool quantised_has_sign(const char *name, enum scale_sign sign);
/* An ending that starts with a letter must be a whole part of the name. */
bool has_ending(const char *name, const char *ending);
