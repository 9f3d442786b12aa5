/* Accounts for what a walk through a pickle does not take, as a notice or as lost tensors. */
#pragma once

#include "format/source.h"
#include "format/torch/pickle.h"

enum { DEPTH_LIMIT = 128 };

/* The marks of a value. */
enum {
    ON_PATH = 1,        /* the walk is inside it, so meeting it again is a cycle */
    BARREN_PLAINLY = 2, /* the plain walk finds no tensor in it, and need not look again */
    BARREN = 4,         /* nor does the full walk */
    SEEN = 8,           /* its tensors are taken, or will be told of */
    LEFT_OVER = 16,
    TAKEN_PLAINLY = 32,
    SWEPT = 64, /* the last search, through everything, has reached it */
};

enum leftover_kind {
    LEFTOVER_OBJECT,   /* the walk cannot enter it */
    LEFTOVER_TOO_DEEP, /* the walk may not enter it */
    LEFTOVER_SUBCLASS, /* the walk takes its members, but it may have attributes too */
    LEFTOVER_MODULE,   /* the walk takes what its state_dict() has */
};

struct leftover {
    struct value *value;
    const char *place; /* NULL past the first few */
    enum leftover_kind kind;
};

struct leftovers {
    struct source *source;
    const char *file_name;
    VEC(struct leftover) list;
    size_t told;                  /* how many of the list are accounted for */
    struct leftover first_hiding; /* the first in the model that holds tensors */
    struct map classes_told;
    struct arena arena;
};

/* Whether it is PyTorch's or NumPy's. */
bool is_any_tensor(const struct value *value);
/* Whether it is a string of bytes that is too long to pass without a word. */
bool is_long_bytes(const struct value *value);
/* Accounts for its values. Its attributes may be tensors too, which are told of last. */
MUST_CHECK bool mark_tensor(struct value *tensor);

MUST_CHECK bool leftovers_add(struct leftovers *leftovers, struct value *value,
                              enum leftover_kind kind, const char *place);
/* Tells of those added since the last call. Their tensors are lost if they are `in_model`. */
MUST_CHECK bool leftovers_tell(struct leftovers *leftovers, bool in_model);
/* Tells of the tensors that nothing else has accounted for. */
MUST_CHECK bool leftovers_tell_of_rest(struct leftovers *leftovers, const struct pickle_heap *heap,
                                       struct value *root);
/* Says why a model has no tensors. */
MUST_CHECK bool leftovers_fail_without_tensors(const struct leftovers *leftovers);
void leftovers_free(struct leftovers *leftovers);
