/* Which model a PART is taken from: TARGET, or the SOURCE of SOURCE::PART. */
#pragma once

#include "edit/other_models.h"

struct part_source {
    const struct plan *plan;
    struct other_model *other; /* NULL for TARGET */
    const char *text;          /* the PART, without its SOURCE */
};

/*
 * `model` is what request_part_model() says of the text, which may have {}. A tensor of `own` that
 * really has that name wins.
 */
MUST_CHECK bool part_source_find(struct part_source *found, struct other_models *others,
                                 const struct plan *own, const char *text, const char *model);

/* A new reference to the bytes of one of its tensors. Another model's have been secured. */
MUST_CHECK struct expr *part_source_bytes(struct part_source source, const struct planned *tensor);
/* The notes that go with values of that tensor. */
const char *part_source_notes(struct part_source source, const struct planned *tensor);
/* Refuses a name that it lacks. Returns false. */
bool part_source_refuse(struct part_source source, const char *name);
