/* Lists by which PEFT picks modules: Python regular expressions for a path, or for its tail. */
#pragma once

#include "base/map.h"
#include "base/regex.h"

struct module_expression {
    const struct regex *regex;
    uint32_t position;
};

/* All zeros is an empty list. Nearly all patterns are plain names, and those are looked up. */
struct module_patterns {
    VEC(double) values;
    struct map tails, paths;
    VEC(struct module_expression) expressions;
    struct matcher *matcher;
    struct arena arena;
};

/* The matcher must outlive the list. Fails with ENOTSUP for a pattern that stfs cannot follow. */
MUST_CHECK bool module_patterns_add(struct module_patterns *patterns, struct matcher *matcher,
                                    const char *text, double value);
/* The value of the first pattern that matches, or `otherwise`. It holds only if matcher_ok(). */
double module_patterns_find(const struct module_patterns *patterns, const char *module,
                            double otherwise);
void module_patterns_free(struct module_patterns *patterns);
