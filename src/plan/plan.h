/*
 * What the directory says the model should be: the tensors, the metadata, how they differ from the
 * source, and what stands in the way. A plan holds on to its bytes, so it outlives later edits.
 */
#pragma once

#include "draft/draft.h"
#include "draft/warning.h"
#include "model/quantised.h"

struct planned {
    const char *name;
    const char *path;        /* of its NAME.bin */
    const struct spec *spec; /* NULL only beside a problem */
    uint64_t size;
    const struct tensor *was; /* the source's tensor that it is; NULL if it is new */
    const char *notes;        /* see draft/warning.h; may be NULL */
    uint32_t problem;         /* its position among the plan's problems, or NOT_FOUND */

    /* Its bytes: the sealed `bytes`, or else all of `unedited`. */
    const struct tensor *unedited;
    struct expr *bytes;
};

/* A companion that has been written or removed. */
struct planned_file {
    const char *path, *shown_as; /* below the model's folder, and below the mount's root */
    struct expr *bytes;          /* sealed; NULL if it is removed */
    const char *was;             /* the fingerprint of the disk's file; NULL if it is added */
    mode_t mode;
};

struct problem {
    const char *path, *message;
};

struct warning {
    enum warning_kind kind;
    const char *path, *message;
};

/* Whether it concerns the whole model, so that its message stands without the path. */
static inline bool problem_is_general(const struct problem *problem)
{
    return *problem->path == '/' || str_eq(problem->path, ".");
}

struct plan {
    struct source *source;
    uint64_t generation; /* the draft's */
    VEC(struct planned) tensors;
    struct map by_name;
    struct metadata metadata;
    struct metadata ties; /* those that symlinks make, from each name to its tensor's */

    VEC(struct planned_file) files; /* by path; see plan/files.h */

    string_list removed;
    struct map dropped_components; /* by prefix; a review finds them */
    bool metadata_changed;
    VEC(struct problem) problems;
    VEC(struct warning) warnings; /* a review finds them */
    string_list notices;          /* for whoever commits it */
    string_list scratch;
    struct arena arena;
};

/* Takes the lock, and needs no gate. Problems are no failure. Free the plan either way. */
MUST_CHECK bool plan_build(struct plan *plan, struct draft *draft);
/* The same, but it gets only the source and the files, and so takes no time for each tensor. */
MUST_CHECK bool plan_of_companions(struct plan *plan, struct draft *draft);
/* What a fresh mirror of the source would give. Free the plan either way. */
MUST_CHECK bool plan_of_source(struct plan *plan, struct source *source);
void plan_free(struct plan *plan);
#define AUTO_PLAN CLEANUP(plan_free)

/* Adds the last error as a problem if it is one (EINVAL); any other stays a failure. */
MUST_CHECK bool plan_blame(struct plan *plan, const char *path);
/* The messages say what is wrong, and how to mend it. */
MUST_CHECK bool plan_add_problem(struct plan *plan, const char *path, const char *format, ...)
    PRINTF(3);
MUST_CHECK bool plan_warn(struct plan *plan, enum warning_kind kind, const char *path,
                          const char *format, ...) PRINTF(4);
MUST_CHECK bool plan_notice(struct plan *plan, const char *format, ...) PRINTF(2);

/* Puts `files` in order, after some have been added. */
void plan_sort_files(struct plan *plan);
/* NULL if the plan leaves that path as the disk has it. */
const struct planned_file *plan_find_file(const struct plan *plan, const char *path);

/* NULL if there is none of this name. */
const struct planned *plan_find(const struct plan *plan, const char *name);
/* Fails with EINVAL, naming the cause, if the tensor has a problem. */
MUST_CHECK bool plan_check_sound(const struct plan *plan, const struct planned *tensor);

static inline bool planned_is_renamed(const struct planned *tensor)
{
    return tensor->was && !str_eq(tensor->name, tensor->was->name);
}
bool planned_is_modified(const struct planned *tensor);
/* Whether any tensor's name starts with a component's prefix. */
bool plan_has_tensors_of(const struct plan *plan, const char *prefix);
bool plan_changes_tensors(const struct plan *plan);
bool plan_has_changes(const struct plan *plan);

/* As quantised_roles_of(). A tensor that has no spec gets one that no weight has. */
MUST_CHECK struct named_spec *plan_roles(const struct plan *plan);

/* It has a spec. The result lasts as long as the plan, and needs a hold to be read. */
struct tensor planned_tensor(const struct planned *planned);
/* A new reference to its bytes. */
MUST_CHECK struct expr *planned_expr(const struct plan *plan, const struct planned *tensor);
/* As expr_locate() and expr_read(), for a tensor whose `bytes`, if any, are held. */
MUST_CHECK bool planned_span(const struct planned *tensor, uint64_t offset, uint64_t size,
                             struct span *span);
MUST_CHECK bool planned_read(const struct plan *plan, const struct planned *tensor, void *data,
                             size_t size, uint64_t offset);
