/* A key of PEFT's alpha_pattern: a Python regular expression for a module's path, or its tail. */
#pragma once

#include <regex.h>

#include "base/buf.h"

struct module_pattern {
    const char *text;
    regex_t *compiled; /* NULL for a plain name, as nearly all are */
};

/* Keeps `text`. Fails with ENOTSUP for what POSIX's expressions cannot say. */
MUST_CHECK bool module_pattern_init(struct module_pattern *pattern, const char *text);
bool module_pattern_matches(const struct module_pattern *pattern, const char *module);
void module_pattern_free(struct module_pattern *pattern);
