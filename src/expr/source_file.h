/*
 * A whole file of a model. Every read of a tensor ends here, and fails, never giving other bytes,
 * once another program has changed the file.
 */
#pragma once

#include "expr/expr.h"

struct source_file {
    struct expr expr;
    struct file file;
    bool is_on_fuse;    /* so that reading it goes through the cache */
    struct stat status; /* when it was opened */
    char path[];
};

/* Refuses all but a regular file. The journal cannot store the result. */
MUST_CHECK struct source_file *source_file_open(const char *path);
/* NULL for an expression of any other kind. Takes NULL too. */
const struct source_file *expr_as_source_file(const struct expr *expr);
MUST_CHECK bool source_file_check(const struct source_file *file);

/* Whoever has read a span from its file by other means asks this afterwards. */
MUST_CHECK bool span_check(const struct span *span);
