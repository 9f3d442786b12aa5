/* Finding the quantised weights of a model, each with the tensors that go with it. */
#pragma once

#include "quant/config.h"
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
    uint32_t *owners;         /* for each tensor, the position of its group's codes, or its own */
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

/* A survey with all that it was made from. All zeros is an empty one. */
struct surveyed {
    const struct model *model;
    struct quant_config config;
    struct survey survey;
};

/* As survey_model(), thoroughly, and with these files in place of the disk's. */
MUST_CHECK bool surveyed_read(struct surveyed *surveyed, const struct model *model,
                              struct config_files files, const struct dtype *dtype);
/* The same as a SURVEY_OUTLINE. */
MUST_CHECK bool surveyed_outline(struct surveyed *surveyed, const struct model *model,
                                 struct config_files files);
void surveyed_free(struct surveyed *surveyed);
#define AUTO_SURVEYED CLEANUP(surveyed_free)
