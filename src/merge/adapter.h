/* An adapter, whoever wrote it, as a list of patches that each change one tensor. */
#pragma once

#include "adapter/scale.h"

/* In the order in which they are applied. */
enum patch_kind { PATCH_REPLACE, PATCH_TOKENS, PATCH_LOW_RANK, PATCH_ADD, PATCH_KINDS };

/* A row of a table, and the row of a patch that replaces it. */
struct token_row {
    uint64_t id, row;
};

struct patch {
    enum patch_kind kind;
    enum factor_layout layout;
    const char *key; /* one of its tensors, for messages */
    const char *module;
    const char *name;      /* of the tensor that it changes, as the adapter spells it */
    const char *component; /* set if a prefix of kohya's named one; `name` then has _ for each . */
    const struct tensor *parts[PATCH_PARTS];
    enum factor_form form;
    /* For a LoHa or a LoKr: its change's size, and the row of that with which the patch starts. */
    uint64_t outputs, inputs, first_output;
    size_t rank;
    double scale;
    const char *parameter; /* of its module, if target_parameters named it; or NULL */
    size_t experts;        /* with a parameter: how many have factors of that rank in its own */
    const struct token_row
        *tokens;             /* for each row of a patch of that kind, in the order of the ids */
    bool takes_module_scale; /* the bias of an up factor */
    bool said_transposed;    /* by the config, which may be wrong */
    bool is_twin;            /* a head that repeats the embedding, and that TARGET may not store */
    bool is_shared; /* it replaces a weight of the base itself, under all the names that this has */

    /* Once it is placed: */
    uint32_t position;  /* in the plan, or NOT_FOUND */
    bool is_placed;     /* by a table of names, so no prefix is tried, even if it has no position */
    const char *sought; /* the name that such a table gave it, for messages */
    bool transposed;    /* the weight is [I, O] */
    bool is_oriented;   /* `transposed` is known, whatever the layers beside it say */
    /* The run of rows that it changes, if `rows` is not 0. Such a patch counts as oriented. */
    uint64_t first_row, rows;
    bool is_stacked; /* the tensor is a stack of matrices, whose rows are counted through */
    const struct tensor *stacks[2]; /* what its two factors are ranges of, or NULL; see experts.h */
    const char *obstacle;           /* why it cannot be merged if it is chosen, or NULL */
    bool is_new; /* TARGET lacks its tensor, which the merge has added to the plan */

    /* Once it is fitted: */
    struct spec piece; /* the tensor's, or that of the run */
};

struct adapter {
    struct source *source;
    const struct buf *config_text; /* if set, it stands for the file beside the source */
    struct adapter_config config;
    const char *doubt; /* why its scale may not be the one that stfs takes, or NULL */
    VEC(struct patch) patches;
    struct map by_name;
    VEC(struct expr *) views; /* a reference to each that its patches have made */
    struct arena arena;
};

/* Whether its writer gives this name to the adapter of a folder. */
bool is_usual_adapter_name(const char *name);
/* The absolute path of the file that holds an adapter's tensors, from a file or a folder. */
MUST_CHECK bool adapter_locate(PATH_OUT(file), const char *given);

/*
 * Makes the patches of an adapter that has only its source. Fails with ENOTSUP if it is no plain
 * sum or its scale is unknown.
 */
MUST_CHECK bool adapter_read(struct adapter *adapter);
/* Refuses it if its scale is in doubt, unless a --weight says that the user has seen to that. */
MUST_CHECK bool adapter_check_scale(const struct adapter *adapter, bool has_weight);
void adapter_free(struct adapter *adapter);
#define AUTO_ADAPTER CLEANUP(adapter_free)

/* adapter_keys.c: sorts the tensors into patches by their names. */
MUST_CHECK bool adapter_sort_tensors(struct adapter *adapter);

/* Fails with EINVAL if a part holds no floating-point values. */
MUST_CHECK bool patch_check_floats(const struct patch *patch);
/* Only once a low-rank patch has its rank. */
uint64_t patch_inputs(const struct patch *patch);
uint64_t patch_outputs(const struct patch *patch);
