/* The lists in which a quantisation's settings name modules: to leave them dense, or to single them
 * out. */
#pragma once

#include "arch/module_patterns.h"
#include "quant/settings.h"

/* How the lists treat one module. */
struct treatment {
    bool is_ignored;
    uint64_t settings; /* a digest of those that it has by its name; 0 for none */
    uint64_t doubt; /* differs for two names if a pattern that stfs cannot follow may part them */
};

struct listed_module {
    const char *text;
    uint64_t settings; /* 0 if it is to be left dense */
    enum { MATCH_GLOB, MATCH_REGEX, MATCH_UNKNOWN } kind;
    struct module_patterns regex;
};

/* All zeros is an empty one. */
struct module_lists {
    VEC(struct listed_module) names, patterns;
    struct map whole,
        partial; /* to `names`, for a module's whole path or for any run of its parts */
    bool has_unknown, has_numbers; /* a pattern is not followed, and one that is not has a digit */
    struct arena arena;
};

/* `is_own` says that the text has nothing but such settings. One that is no JSON adds nothing. */
MUST_CHECK bool module_lists_add(struct module_lists *lists, struct buf *text, bool is_own);
/* Gives up following the patterns if that would take long for so many modules. */
void module_lists_expect(struct module_lists *lists, size_t modules);
struct treatment module_lists_treat(const struct module_lists *lists, const char *module);
void module_lists_free(struct module_lists *lists);

/* The same for two names that differ only in their numbers. */
uint64_t digest_without_numbers(const char *name);
