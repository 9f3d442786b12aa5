/* Finding the quantised weights of a model, each with the tensors that go with it. */
#pragma once

#include "quant/group.h"

enum survey_kind {
    SURVEY_OUTLINE, /* its groups may not be read */
    SURVEY_THOROUGH,
    /*
     * As stfs 0.1.0 read a model, for the edits that it staged: by the shapes and the usual
     * settings alone, without the checks and corrections that everything else calls for.
     */
    SURVEY_UNREFINED,
};

struct survey {
    VEC(struct group) groups; /* in the order of their codes in the model */
    bool *taken;              /* for each tensor, whether it is in a group or is a marker */
    size_t weights;           /* how many are quantised, each expert counting as one */
    const char *method;       /* as the config names it, or NULL */
    bool was_config_read;
    struct arena arena;
};

/*
 * Fails with EINVAL, naming it, on anything that looks quantised and is not understood. Without a
 * `dtype`, the dense tensors get the config's.
 */
MUST_CHECK bool survey_model(struct survey *survey, const struct model *model,
                             const struct dtype *dtype, enum survey_kind kind);
void survey_free(struct survey *survey);
