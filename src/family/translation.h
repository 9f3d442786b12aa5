/* A plan as one of another form: a GGUF of some type, or the transformers model of a GGUF. */
#pragma once

#include "family/mix.h"
#include "format/companions/companions.h"
#include "layout/layout.h"
#include "vocab/vocab.h"

struct translation {
    enum { NO_TRANSLATION, TO_GGUF, FROM_GGUF } direction;
    const struct gguf_type *type; /* these two are NULL to keep the values as they are */
    const struct dtype *dtype;
};

/* The companions of a plan, with its edits. */
struct plan_files {
    const struct plan *plan;
    struct companions *companions;
};
MUST_CHECK bool plan_files_read(void *files, const char *name, struct buf *text);

/* What the GGUFs of all types are made of. All zeros is an empty one. */
struct gguf_base {
    struct model model;
    string_list notices;
};

void gguf_base_free(struct gguf_base *gguf);

/*
 * For a plan that has no problems, and that outlasts the result. Fails with EINVAL if the model
 * cannot be converted. Free it either way.
 */
MUST_CHECK bool gguf_base_build(struct gguf_base *gguf, const struct plan *plan,
                                struct vocab_files files);
/* Fills an empty plan and layout, which borrow the keys. The layout has one file. */
MUST_CHECK bool gguf_lay_out(struct plan *plan, struct layout *layout, const struct gguf_base *gguf,
                             const struct gguf_type *type, const char *name);

/* The way back, for a goal that is one file or a folder. The plan needs nothing of the other. */
MUST_CHECK bool dense_lay_out(struct plan *plan, struct layout *layout, const struct plan *gguf,
                              const struct dtype *dtype, struct layout_goal goal);
