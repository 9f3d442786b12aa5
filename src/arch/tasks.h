/* The classes that transformers has for tasks other than predicting tokens, and their heads. */
#pragma once

#include "base/buf.h"

struct task {
    const char *type;   /* as PEFT calls it, or NULL */
    const char *suffix; /* of its classes */
    bool has_labels;
    bool pools; /* it sums a text up in one state, which for a decoder is its last token's */
};

/* By PEFT's task_type or else by a class, either of which may be NULL. NULL if it is no such task.
 */
const struct task *task_of(const char *type, const char *class_name);
/* Appends the class for the task in the family of `class_name`. */
void buf_task_class(struct buf *out, const struct task *task, const char *class_name);
/* Whether the tensor is the last weight of such a head, with a row for each label. */
bool name_scores_labels(const char *name);
/* Whether the tensor is part of a head that only a model's pretraining has. */
bool name_predicts_tokens(const char *name);
/* The weight that this type of model has between its layers and a pooling head, or NULL. */
const char *pooler_of(const char *model_type);
