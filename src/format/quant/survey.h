/* Finding the quantised weights of a source, each with the tensors that go with it. */
#pragma once

#include "format/quant/group.h"

struct survey {
    VEC(struct group) groups; /* in the order of their codes in the source */
    bool *taken;              /* for each tensor, whether it is in a group or is a marker */
    const char *method;       /* as the config names it, or NULL */
    bool was_config_read;
    struct arena arena;
};

/*
 * Fails with EINVAL, naming it, on anything that looks quantised and is not understood. Without a
 * `dtype`, the dense tensors get the config's. Only a `thorough` survey's groups may be read.
 */
MUST_CHECK bool survey_source(struct survey *survey, const struct source *source,
                              const struct dtype *dtype, bool thorough);
void survey_free(struct survey *survey);
