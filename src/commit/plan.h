/*
 * What the directory says the model should be: the tensors, the metadata, how they differ from the
 * source, and what stands in the way. A plan holds on to its bytes, so it outlives later edits.
 */
#pragma once

#include "model/workspace.h"

struct planned {
    const char *name;
    const struct spec *spec; /* NULL only beside a problem */
    uint64_t size;
    const struct node *node;  /* valid only until the next change to the model */
    const struct tensor *was; /* the source's tensor whose place it takes; NULL if it is new */

    /* Its bytes: `content`, or else all of `unedited`. */
    const struct tensor *unedited;
    struct content *content;
    uint64_t version;
};

struct problem {
    const char *path, *message;
};

/* Whether it concerns the whole model, so that its message stands without the path. */
static inline bool problem_is_general(const struct problem *problem)
{
    return *problem->path == '/' || str_eq(problem->path, ".");
}

struct plan {
    struct source *source;
    VEC(struct planned) tensors;
    struct map by_name;
    struct metadata metadata;

    string_list removed;
    bool metadata_changed;
    VEC(struct problem) problems;
    VEC(struct problem) warnings; /* these block nothing */
    string_list notices;          /* for whoever commits it */
    string_list scratch;
    struct arena arena;
};

/* Needs the lock, at least shared. Problems are no failure. Free the plan either way. */
MUST_CHECK bool plan_build(struct plan *plan, const struct workspace *ws);
void plan_free(struct plan *plan);
#define AUTO_PLAN CLEANUP(plan_free)

/* Adds the last error as a problem if it is one (EINVAL); any other stays a failure. */
MUST_CHECK bool plan_blame(struct plan *plan, const struct node *culprit);
MUST_CHECK bool plan_add_problem(struct plan *plan, const char *path, const char *message);

static inline bool planned_is_renamed(const struct planned *tensor)
{
    return tensor->was && tensor->name != tensor->was->name &&
           !str_eq(tensor->name, tensor->was->name);
}
bool planned_is_modified(const struct planned *tensor);
bool plan_has_changes(const struct plan *plan);

/* As content_span(), for a tensor whose content, if any, is held. Otherwise as planned_read(). */
MUST_CHECK bool planned_span(const struct plan *plan, const struct planned *tensor, uint64_t offset,
                             uint64_t size, struct span *span);
/* Fails with ESTALE if the bytes have been edited since. Needs the lock, at least shared. */
MUST_CHECK bool planned_read(const struct plan *plan, const struct planned *tensor, void *data,
                             size_t size, uint64_t offset);
