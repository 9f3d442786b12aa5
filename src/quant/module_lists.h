/* The lists in which a quantisation names modules, to leave them dense or to single them out. */
#pragma once

#include "base/regex.h"
#include "model/quantised.h"
#include "quant/settings.h"

/* How the lists treat one module. */
struct treatment {
    bool is_ignored;
    uint64_t settings; /* a digest of those that it has by its name; 0 for none */
    bool is_in_doubt;  /* a pattern that stfs cannot follow may say otherwise */
};

struct listed_module {
    uint64_t settings;         /* 0 if it is to be left dense */
    const struct regex *regex; /* NULL for a name */
};

/* All zeros is an empty one. */
struct module_lists {
    VEC(struct listed_module) names, patterns;
    struct map whole, partial; /* to `names`, for a whole path or for any run of its parts */
    bool has_unknown;          /* a pattern that cannot be read */
    struct matcher *matcher;
    struct arena arena;
};

/* `is_own` says that the text has nothing but such settings. One that is no JSON adds nothing. */
MUST_CHECK bool module_lists_add(struct module_lists *lists, struct buf *text, bool is_own);
struct treatment module_lists_treat(const struct module_lists *lists, const char *module);
void module_lists_free(struct module_lists *lists);

/* Whether a weight has a tensor that names its format, and so needs no list. */
bool has_own_marker(const struct named_spec *weight);

/* The same for two names that differ only in their numbers. */
uint64_t digest_without_numbers(const char *name);
