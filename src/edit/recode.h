/* What the steps that quantise and dequantise share. Needs the gate. */
#pragma once

#include "edit/files.h"
#include "edit/rework.h"
#include "plan/component_model.h"
#include "quant/survey.h"

/* One component. Start with the first two, and zeros. */
struct recoding {
    struct edited_files *files;
    struct rework *rework;

    struct component_model view;
    struct surveyed surveyed;
    bool has_own_config; /* any config beside it is the model's, and is saved with it */
    const char **notes;  /* for each tensor of the view, to be handed on to what takes its place */
    struct arena arena;
};

/* Quantised weights stand for values of `dtype`, or with NULL of the config's. Free it either way.
 */
MUST_CHECK bool recoding_begin(struct recoding *recoding, size_t component,
                               const struct dtype *dtype);
void recoding_free(struct recoding *recoding);
#define AUTO_RECODING CLEANUP(recoding_free)

/* As files_write(), for a file of the component. */
MUST_CHECK bool recoding_write(struct recoding *recoding, const char *name, const struct buf *text);
/* Refuses a result that would not be read back rightly, with the files as they now are. */
MUST_CHECK bool recoding_check(struct recoding *recoding, const struct model *result);
/* Gives the component the tensors of `result`. Each has the `offset` of one of the view. */
MUST_CHECK bool recoding_stage(struct recoding *recoding, const struct model *result);
