/* What --let gives a name to. Needs the gate. */
#pragma once

#include "calc/subjects.h"
#include "edit/other_models.h"

struct variable {
    const char *name;
    enum { VARIABLE_NUMBER, VARIABLE_PART, VARIABLE_MODEL, VARIABLE_NPY } kind;
    double number;
    struct other_model *other; /* of a part or a model; NULL for TARGET */
    struct planned *tensor;    /* of a part */
    const char *selector;
    const char *path; /* of a .npy file */

    /* For a part and a file: */
    struct slice slice;
    struct expr *bytes; /* a reference, after variable_load() */
};

/* Reads its shape, and refuses it unless it holds numbers that mean something by themselves. */
MUST_CHECK bool variable_survey(struct variable *variable, const struct plan *own,
                                const struct named_spec *roles, struct arena *arena);
/* The other models have been secured. A file is copied into the stage. */
MUST_CHECK bool variable_load(struct variable *variable, struct workspace *ws,
                              const struct plan *own);

/* Makes a model's variable that of its part which goes with the subject, and surveys that. */
MUST_CHECK bool variable_narrow(struct variable *variable, const struct subject *subject,
                                const struct plan *own, struct arena *arena);
