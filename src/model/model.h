/*
 * A model as a value, whatever holds it: a source has one, and a laid-out plan gives one.
 * It never changes once it is built, so any thread may read it. A *transform* makes one model of
 * another, and reads no tensor's bytes until the result's are read.
 *
 * A pipeline is one model. The names of a component's tensors, and both sides of each entry of its
 * metadata, start with its prefix. So a tie is an entry that names a tensor, as anywhere else.
 */
#pragma once

#include "model/metadata.h"
#include "model/tensor.h"

/* All zeros is an empty one. Its texts may lie in what it was made of, which must outlast it. */
struct model {
    const char *path; /* the file that names it; its config lies beside that */
    VEC(struct tensor) tensors;
    struct map by_name;
    struct metadata metadata;
    VEC(struct pair) partial_metadata; /* entries that only some of its files have */
    string_list prefixes;              /* of a pipeline's components, such as "unet/" */
    string_list lost; /* the tensors whose bytes are missing, or that cannot be represented */

    VEC(struct expr *) owned; /* a reference to each that it has made or opened */
    struct arena arena;
};

void model_free(struct model *model);
#define AUTO_MODEL CLEANUP(model_free)

/* For building one. Fails with EINVAL if it has a tensor of that name. */
MUST_CHECK bool model_add(struct model *model, struct tensor tensor);
/* Takes over the reference, and returns the expression. Takes NULL too, which is a failure. */
MUST_CHECK struct expr *model_own(struct model *model, struct expr *expr);
/* Gives an empty model all that `other` has, but for its tensors and its metadata. */
MUST_CHECK bool model_derive(struct model *model, const struct model *other);

static inline const struct tensor *model_find(const struct model *model, const char *name)
{
    uint32_t position = map_get(&model->by_name, name);
    return position == NOT_FOUND ? NULL : &model->tensors.items[position];
}

static inline uint32_t model_position(const struct model *model, const struct tensor *tensor)
{
    return (uint32_t)(tensor - model->tensors.items);
}

/* The tensor that has this name, or else the one that the metadata ties it to; or NULL. */
const struct tensor *model_find_tied(const struct model *model, const char *name);

/* The position of the component whose folder has this name, or NOT_FOUND. */
uint32_t model_component_named(const struct model *model, const char *folder, size_t length);
/* The length of the component's prefix that a name or a path starts with, or 0. */
size_t model_prefix_length(const struct model *model, const char *name);
