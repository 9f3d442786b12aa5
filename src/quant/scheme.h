/* What the description of a scheme works with. A new one is a function and a row in survey.c. */
#pragma once

#include "model/quantised.h"
#include "quant/config.h"
#include "quant/group.h"

/* One group as it is being described. */
struct finding {
    const struct model *model;
    const struct quant_config *config;
    const struct settings *settings; /* the config's */
    const struct conv1d *conv1d;
    struct arena *arena;
    bool *taken;      /* for each tensor of the model, whether some group has it */
    uint32_t *owners; /* see survey.h */
    bool thorough;    /* values will be read, so what only they depend on is checked too */
    bool unrefined;   /* see survey.h */

    const char *stem; /* what the names of its tensors start with, such as "layer." */
    const struct tensor *codes, *scales;
    const struct named_spec *roles; /* for each tensor of the model */
    bool makes_linear;              /* its maker turns GPT-2's Conv1D into a linear layer first */
    struct group group; /* starts with the name of the codes, and with one block for all */
};

/* Each fills in `group`, or fails saying what does not fit. */
typedef bool scheme_describer(struct finding *finding);
MUST_CHECK scheme_describer describe_fp8, describe_comfy, describe_gpt_oss, describe_modelopt,
    describe_gptq, describe_awq, describe_compressed, describe_bnb_4bit, describe_bnb_int8,
    describe_auto_round, describe_mlx;

/* Each corrects a group that fits by what else the files say, or fails if that is not clear. */
MUST_CHECK scheme_describer refine_fp8, refine_comfy, refine_modelopt, refine_gptq, refine_awq,
    refine_compressed, refine_bnb_4bit, refine_mlx;

/* Whether GPTQ's zeros are said to be stored as they are, or FP8's scales to divide. */
bool is_gptq_v2(const struct settings *settings);
bool has_inverse_scales(const struct settings *settings);

/* Each refuses the variants of a method that are not known, whatever the tensors are. */
typedef bool settings_checker(const struct settings *settings);
MUST_CHECK settings_checker check_fp8, check_mistral, check_modelopt, check_gptq, check_awq,
    check_auto_round, check_compressed, check_mlx;

/* The tensor whose name is the stem and this ending, which joins the group; or NULL. */
const struct tensor *take(struct finding *finding, const char *ending);
/* The same, but it fails unless there is one. */
MUST_CHECK const struct tensor *take_needed(struct finding *finding, const char *ending);
/* The same, but it does not join. */
const struct tensor *find_beside(const struct finding *finding, const char *ending);
/* The stem without its last dot. */
MUST_CHECK const char *module_name(struct finding *finding);
/* Names the dense tensor by the stem and this ending. */
MUST_CHECK bool name_dense(struct finding *finding, const char *ending);

/* Fails, saying that the tensor's dtype or shape does not fit. */
bool misfit(const struct tensor *tensor);
MUST_CHECK bool expect(const struct tensor *tensor, enum dtype_id dtype, size_t rank);
/* So many floats of 16 or 32 bits. */
MUST_CHECK bool expect_floats(const struct tensor *tensor, uint64_t count);
/* Reads a tensor of bytes that holds a JSON object. The text stays in the settings' arena. */
MUST_CHECK bool read_settings_in(const struct tensor *tensor, struct settings *settings);

/* The size of an axis, counted from the last, which is 0. An axis that it lacks has size 1. */
uint64_t axis_from_end(const struct tensor *tensor, size_t axis);
/* Gives the dense tensor this shape, whose last two axes are the matrices. */
MUST_CHECK bool set_shape(struct finding *finding, const uint64_t *shape, size_t rank);
/* The shape of the codes, with another last axis. */
MUST_CHECK bool set_shape_by_codes(struct finding *finding, uint64_t columns);

/* A plane whose fields are the tensor's elements. U8 scales are taken as E8M0. */
struct plane plane_of(const struct tensor *tensor);
struct plane plane_of_scales(const struct tensor *tensor);
/* Unsigned fields of `bits` bits. */
struct plane plane_of_fields(const struct tensor *tensor, uint64_t bits);

/* Bytes, with one scale for all of them, for each row, or for each index of the leading axes. */
MUST_CHECK bool describe_scaled_rows(struct finding *finding);
/* Bytes, with a scale for each block. */
MUST_CHECK bool describe_scaled_blocks(struct finding *finding, uint64_t rows, uint64_t columns);
/* Two E2M1 in each byte, with a scale for each `block` of them along a row. */
MUST_CHECK bool describe_fp4(struct finding *finding, uint64_t block);
/* The same in blocks of 16, whose scales have one scale in the tensor with that ending. */
MUST_CHECK bool describe_nvfp4(struct finding *finding, const char *outer_ending);
/* Takes the block of each column from `indices`, unless they say what the order says anyway. */
MUST_CHECK bool set_indices(struct finding *finding, const struct tensor *indices);

/* Makes the dense tensor the transpose of the matrix that it is. */
MUST_CHECK bool group_transpose(struct group *group, struct arena *arena);
/* Checks every plane against the dense shape and the blocks, and fits it. */
MUST_CHECK bool group_fit(struct group *group);
