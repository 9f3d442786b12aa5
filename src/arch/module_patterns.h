/* Lists by which PEFT picks modules: Python regular expressions for a path, or for its tail. */
#pragma once

#include <regex.h>

#include "base/buf.h"
#include "base/map.h"

struct module_expression {
    regex_t *compiled;
    uint32_t position;
};

/* All zeros is an empty list. Nearly all patterns are plain names, and those are looked up. */
struct module_patterns {
    VEC(double) values;
    struct map tails, paths;
    VEC(struct module_expression) expressions;
};

/* Keeps `text`. Fails with ENOTSUP for what POSIX's expressions cannot say. */
MUST_CHECK bool module_patterns_add(struct module_patterns *patterns, const char *text,
                                    double value);
/* The value of the first pattern that matches, or `otherwise`. */
double module_patterns_find(const struct module_patterns *patterns, const char *module,
                            double otherwise);
void module_patterns_free(struct module_patterns *patterns);
