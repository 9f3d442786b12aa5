/*
 * The report: one HTML page about a model, or about how a second differs from it. It is the files
 * of page/, then an *outline* of what the headers and configs say, and then what was measured. The
 * page's script does the rest.
 */
#pragma once

#include "draft/names.h"

/* All that it points to outlasts the report. */
struct report_input {
    const char *path;            /* by which the user knows the model */
    const struct source *source; /* for its files and their faults */
    const struct model *model;   /* the source's, or one made of it */
    string_list problems;        /* besides the source's */
    bool tree;                   /* as in struct naming */
    bool is_aligned; /* see family/aligned.h; its values lie elsewhere than in a mount */

    /* Reads a file of the model's folder. Leaves `text` without data if there is none. */
    bool (*read)(void *context, const char *path, struct buf *text);
    void *context;
};

enum { REPORT_MODELS_MAX = 2 };

struct report;

/* Makes the outline, which scans no tensor. */
MUST_CHECK struct report *report_begin(const struct report_input *inputs, size_t count);
void report_free(struct report *report);

static inline void report_free_pointee(struct report **report)
{
    report_free(*report);
}
#define AUTO_REPORT CLEANUP(report_free_pointee)

/* The page of one model is never longer than this, and stays valid if it is padded with spaces. */
uint64_t report_size_limit(const struct report *report);
/* It differs if the outline does. */
uint64_t report_hash(const struct report *report);

/* Reads every tensor, and appends the page. */
MUST_CHECK bool report_write(struct report *report, struct buf *out);
