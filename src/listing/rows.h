/* The lines in which commands list names: a label, a name, and perhaps more about it. */
#pragma once

#include "base/buf.h"

/* A daemon that knows only the first two takes the third for the second. */
typedef uint64_t folding;
enum {
    FOLD_NOTHING,
    FOLD_RUNS,    /* of names that differ only in their numbers */
    FOLD_CHANGES, /* also all the tensors that one change has in common, for a terminal */
};

/* For a list of anything else than changed tensors. */
static inline folding at_most_runs(folding fold)
{
    return min_u64(fold, FOLD_RUNS);
}

struct fold_entry {
    const char *name;
    const char *to;     /* a second name, whose numbers must keep step with the first's; or NULL */
    const char *detail; /* only entries that agree in this are folded together; or NULL */
};

struct fold {
    struct fold_entry text;
    size_t count; /* of the entries that it stands for */
};

/* Lines that wait to be printed under one label. All zeros is an empty one. */
struct rows {
    VEC(struct fold) folds; /* one for each entry, until rows_fold() */
    size_t *fold_of;        /* after that: for each entry, the position of its fold */
    struct arena arena;
    bool failed; /* as in a buf */
};
void rows_free(struct rows *rows);
#define AUTO_ROWS CLEANUP(rows_free)

/* Copies the detail, but not the names. */
void rows_add(struct rows *rows, struct fold_entry entry);
/* The same, with the text of `detail`, which is then emptied for the next. */
void rows_add_detailed(struct rows *rows, const char *name, struct buf *detail);

/*
 * After the last entry: if `wanted`, joins those that differ only in their numbers, as in
 * h.{0..29}.mlp.weight. Braces spell exactly their entries, and a fold has the place of its first.
 */
MUST_CHECK bool rows_fold(struct rows *rows, bool wanted);
/* After that: where many folds have one detail, a count of `things` takes their place. */
MUST_CHECK bool rows_gather(struct rows *rows, const char *things);

struct row_style {
    const char *label;
    folding fold;
    const char *joint;  /* between two names, such as " -> " */
    const char *things; /* what the names are, unless they are "tensors" */
};

/* Appends "LABEL NAME: DETAIL" for each, or for each run of like ones, and empties `rows`. */
void buf_rows(struct buf *out, struct row_style style, struct rows *rows);
void buf_name_rows(struct buf *out, struct row_style style, const string_list *names);
/* One such line, whose texts are made printable, and cut if they are very long. */
void buf_short_row(struct buf *out, struct row_style style, struct fold_entry entry);

/* Appends at most `limit` bytes of `text` by way of `add`, and then says how long it really is. */
void buf_cut(struct buf *out, const char *text, size_t limit,
             void (*add)(struct buf *out, const char *text));
