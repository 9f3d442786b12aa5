/* A merge under way. Private to this layer. All of it needs the gate. */
#pragma once

#include "arch/tie_config.h"
#include "merge/merge.h"
#include "model/quantised.h"

/* What a tensor becomes. */
struct outcome {
    struct expr *bytes; /* NULL while it is as it was */
    struct spec spec;
    const char *notes; /* what the merge adds to them */
    bool is_dropped;
    bool may_be_ruined; /* by Inf or NaN, so it has to be read */
    struct expr *part;  /* what the merge computes, if that is only a part of `bytes` */
};

/* The positions of an embedding and its head, if they are tied. See head.h. */
struct head_tie {
    uint32_t stored, alias; /* NOT_FOUND if there is no tie */
    bool alias_is_stored;   /* as a copy */
    bool is_parted;
    /* A bias that is tied too, and its other name, which is not stored; or both NOT_FOUND. */
    uint32_t bias, bias_alias;
};

struct merging {
    struct workspace *ws;
    struct recipe *recipe;
    struct source_options options;
    bool dry_run;
    struct merge_result *result;
    const struct choice *choice;
    struct plan plan;
    size_t stored_count; /* the plan's tensors after these are the merge's own */
    struct edited_files *files;
    const char *prefix;     /* what each of TARGET's own names gains, or NULL */
    const char *model_type; /* or NULL */
    struct tie_config tie_config;
    const struct head_pair *pair; /* NULL if TARGET has none that stfs can untie */
    struct head_tie tie;
    const char *notes;   /* for every tensor that is merged */
    struct map warnings; /* those that the user has been told */
    struct arena arena;
    VEC(struct source *) opened; /* by merging_open() */

    /* For each tensor of the plan: */
    bool *chosen; /* each method leaves only those that it changes */
    struct named_spec *named;
    struct outcome *outcomes;
};

/* These two check all that they can first, and in a dry run stop there. */
MUST_CHECK bool merge_models(struct merging *merging);
MUST_CHECK bool merge_adapter(struct merging *merging);
/* Reads the outcomes that may be ruined, and adds what it finds to the result. */
MUST_CHECK bool merging_count_overflows(struct merging *merging);
/* Whether a result of at most this magnitude is finite in the dtype, with room to spare. */
bool merging_fits(double magnitude, const struct dtype *dtype);
MUST_CHECK bool merging_check_rounding(struct merging *merging);

#define EVERY_TENSOR NOT_FOUND
/* Adds a note to a tensor, which will hold the commit, and tells the user of it once. */
MUST_CHECK bool merging_warn(struct merging *merging, uint32_t position, enum warning_kind kind,
                             const char *format, ...) PRINTF(4);

/* Whether TARGET has nothing of this tensor yet, not even as a tie. */
static inline bool merging_adds(const struct merging *merging, size_t position)
{
    return position >= merging->stored_count && position != merging->tie.alias &&
           position != merging->tie.bias_alias;
}

/* Opens a model, or an adapter's file, that has all of its tensors. */
MUST_CHECK struct source *merging_open(struct merging *merging, const char *path,
                                       struct source_options options);
/* Refuses a TARGET that has any quantised tensor, or only if that is chosen. */
MUST_CHECK bool merging_check_dense(struct merging *merging, bool only_chosen);

/* A new reference to a tensor's bytes as they are by now. */
MUST_CHECK struct expr *merging_bytes(const struct merging *merging, size_t position);
/* Takes over the reference. Fails if it is NULL. */
MUST_CHECK bool merging_set(struct merging *merging, size_t position, struct expr *bytes);
