/*
 * The other models from which one step takes tensors. Open them, say which tensors are wanted,
 * secure all of those at once, and then take their bytes. Needs the gate.
 */
#pragma once

#include "plan/plan.h"
#include "workspace/workspace.h"

struct other_model {
    const char *path;
    struct plan plan;         /* only to look in: the journal cannot store its expressions */
    struct named_spec *roles; /* for each of its tensors, as are the next two */
    const struct tensor **wanted;
    struct expr **bytes;
};

/* Start with the first three members, and zeros. */
struct other_models {
    struct workspace *ws;
    struct source_options options;
    bool dry_run;
    VEC(struct other_model *) opened;
    string_list must_stay; /* the files that the stage could not keep for itself */
    struct arena arena;
};

void other_models_free(struct other_models *others);
#define AUTO_OTHER_MODELS CLEANUP(other_models_free)

/* Opens each path once. It keeps `path`. */
MUST_CHECK struct other_model *other_models_open(struct other_models *others, const char *path);
/* Refuses a tensor whose stored values mean something only together with others. */
MUST_CHECK bool other_model_check_dense(const struct other_model *other,
                                        const struct planned *tensor);
void other_model_want(struct other_model *other, const struct planned *tensor);
/* Call it once. A dry run leaves the stage alone, and gets bytes that are only good for reading. */
MUST_CHECK bool other_models_secure(struct other_models *others);
/* A new reference to the bytes of a tensor that was wanted. */
MUST_CHECK struct expr *other_model_bytes(const struct other_model *other,
                                          const struct planned *tensor);
