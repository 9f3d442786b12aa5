/* How a model has been opened, and where it is to be saved. */
#pragma once

#include "draft/warning.h"
#include "format/companions/companions.h"
#include "stage/lock.h"
#include "stage/stage.h"

struct model_options {
    bool read_only, tree, backup, repair;
    bool in_place;
    bool trust_times; /* resume edits although the source's times have changed */
    bool salvage;     /* take what can be had of a damaged journal, for one commit to a new place */
    const char *output, *stage;
    uint64_t shard_size;  /* 0 keeps the shards as they are */
    string_list carry;    /* GLOBs of the other files that an output folder gets; borrowed */
    warning_set accepted; /* the kinds of warning that hold no commit */
    bool has_history_limit;
    uint64_t history_limit; /* superseded bytes to keep; 0 turns the history off */
    struct source_options source;
};

/* What the daemon has said of a model that is read out of its .as/model. */
struct viewed_model {
    bool is_whole;               /* it is the mount's model, and so is all else in its folder */
    char saved_as[NAME_MAX + 1]; /* the file that would name it in the output */
    struct map files;            /* the paths of the companions that the output must get */
};

enum output_state {
    OUTPUT_NONE,    /* commits go to the source */
    OUTPUT_PENDING, /* it does not exist yet */
    /* Once it does, it is the source. */
    OUTPUT_IS_FOLDER,
    OUTPUT_IS_FILE, /* so the model has left its folder */
};

/* It borrows all that it points to. */
struct setup {
    const struct model_options *options; /* `read_only` tells what is in force */
    const char *model;                   /* the file that names the model that was opened */
    bool folder_was_named;
    const struct viewed_model *viewed; /* NULL unless the model lies in a mount */
    const char *output;                /* a real path, or NULL */
    enum output_state output_state;

    /* These are NULL unless the model is open for editing. */
    const struct stage *stage;
    const struct locks *locks;
    const char *stage_parent; /* and also without -o stage= */
};

static inline bool setup_is_on_output(struct setup setup)
{
    return setup.output_state == OUTPUT_IS_FOLDER || setup.output_state == OUTPUT_IS_FILE;
}

static inline bool setup_awaits_output(struct setup setup)
{
    return setup.output_state == OUTPUT_PENDING;
}

static inline bool setup_has_output(struct setup setup, const char *path)
{
    return setup.output && str_eq(setup.output, path);
}

/* Whether the model is bound for a single file, or has become one, away from its companions. */
static inline bool setup_saves_one_file(struct setup setup)
{
    return setup.output && container_of_name(setup.output);
}

static inline bool setup_is_whole_view(struct setup setup)
{
    return setup.viewed && setup.viewed->is_whole;
}

/* Whether -o stage= is a stage itself, and no folder of them. */
static inline bool setup_names_its_stage(struct setup setup)
{
    return setup.stage_parent && str_eq(setup.stage->folder, setup.stage_parent);
}

/* The real path of what a commit writes: the output, or else the file that names the model. */
MUST_CHECK bool setup_target(struct setup setup, PATH_OUT(target));

/* The companions of `source`, which is or was the model's. Free them either way. */
MUST_CHECK bool setup_companions(struct setup setup, const struct source *source,
                                 struct companions *companions);
