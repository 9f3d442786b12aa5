/* The same computation as an expression's, over other copies of the source files that it reads. */
#pragma once

#include "expr/source_file.h"

typedef bool file_test(void *context, const struct source_file *file);
/* Lends an expression that has the file's bytes, or fails. */
typedef struct expr *file_replacer(void *context, const struct source_file *file);

/* Whether the journal could store all else of it, and each of its files passes the test. */
bool expr_can_replace_files(const struct expr *expr, file_test *test, void *context);
MUST_CHECK struct expr *expr_replace_files(const struct expr *expr, file_replacer *replace,
                                           void *context);
