/*
 * The schemes that stfs writes. A new one is a row in target.c, and two functions beside the one
 * that reads it.
 */
#pragma once

#include "model/model.h"
#include "quant/coded.h"

/* One weight as its tensors are being added to a model. */
struct writing_weight {
    struct model *model;
    const struct tensor *dense; /* its name ends with "weight" */
    struct expr *values;        /* as [outputs, inputs], which `dense` may not have them */
    struct coded_matrix matrix;
};

/* What the settings of a model's quantisation depend on. */
struct target_choice {
    const struct target *target;
    unsigned group;
    const struct dtype *dtype; /* of the model */
    bool is_for_vllm;          /* so it may be what transformers cannot read */
    bool may_be_untried;       /* the user vouches for the type of model */
};

typedef bool weight_writer(const struct writing_weight *weight);
/* Appends the members of an object, which names no module. */
typedef void settings_writer(struct buf *out, struct target_choice choice);

struct target {
    const char *name;
    const char *method; /* as in struct quant_config */
    enum code_rule rule;
    unsigned bits;
    unsigned group, smallest_group, largest_group; /* the last two are 0 if there is no choice */
    weight_writer *write;
    settings_writer *add_settings; /* NULL if its loader reads no config */
};

MUST_CHECK weight_writer write_compressed, write_fp8_blocks, write_comfy, write_bnb_4bit, write_mlx;
settings_writer add_compressed_settings, add_fp8_settings, add_bnb_settings, add_mlx_settings;

/* Refuses a name, or a size of the groups, that stfs does not write. `group` may be NULL. */
MUST_CHECK bool target_choose(struct target_choice *choice, const char *name, const char *group);

static inline bool target_is(const struct target *target, const char *method)
{
    return str_eq(target->method, method);
}

/* For the writers. Each adds the tensor that has this ending in place of "weight". */
MUST_CHECK bool put_part(const struct writing_weight *weight, const char *ending,
                         enum coded_part part, struct spec spec);
/* The same, with the dense weight's rows. */
MUST_CHECK bool put_rows(const struct writing_weight *weight, const char *ending,
                         enum coded_part part, const struct dtype *dtype);
/* A text, as a vector of bytes. */
MUST_CHECK bool put_text(const struct writing_weight *weight, const char *ending, struct buf *text);
