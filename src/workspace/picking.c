#include "workspace/picking.h"

#include "format/locate/folder.h"
#include "format/locate/pipeline.h"
#include "format/locate/weights_name.h"
#include "journal/head.h"
#include "workspace/warnings.h"

/* The stage of an output, or one that is named, is the same whichever model is opened. */
static bool stage_is_for(const struct workspace *ws, const char *model)
{
    if (!path_exists(ws->stage.journal_path))
        return false;
    AUTO_SOURCE struct source *source = source_open(model);
    return source && head_peek_is_for(&ws->stage, source);
}

bool pick_model_with_edits(struct workspace *ws)
{
    char favourite[PATH_MAX], earlier[PATH_MAX];
    CLEANUP(listing_free) struct listing others = {0};
    bool was_passed_over;
    if (!ws->folder_was_named || ws->options.read_only || ws->options.source.variant)
        return true;
    if (!list_other_models(ws->model, &others, &was_passed_over))
        return false;
    if (!was_passed_over)
        return true;
    if (!path_copy(favourite, ws->model) ||
        !path_sibling(earlier, favourite, others.names.items[0]))
        return false;
    bool favourite_has_stage = path_exists(ws->stage.journal_path);
    if (!path_copy(ws->model, earlier) || !workspace_locate_stage(ws))
        return false;
    if (favourite_has_stage ? stage_is_for(ws, earlier) : path_exists(ws->stage.journal_path))
        return true;
    return path_copy(ws->model, favourite) && workspace_locate_stage(ws);
}

void warn_of_edits_nearby(const struct workspace *ws)
{
    char path[PATH_MAX];
    CLEANUP(listing_free) struct listing others = {0};
    bool was_passed_over;
    if (!ws->folder_was_named || !list_other_models(ws->model, &others, &was_passed_over))
        return;
    VEC_EACH (name, &others.names)
        if (path_sibling(path, ws->model, *name))
            warn_of_other_edits(path);
}

/* A file of any other name is more likely a head or a projector, which goes with the model. */
static bool could_be_meant(const struct source *source, const char *name)
{
    struct weights_name parsed;
    if (!source_is_writable(source) || !weights_name_parse(&parsed, name))
        return true;
    return parsed.is_usual || parsed.is_index;
}

bool note_other_models(struct source *source, const char *variant)
{
    CLEANUP(listing_free) struct listing others = {0};
    const char *own = path_name(source->path), *example = NULL;
    bool was_passed_over;
    size_t count = 0;
    if (variant && !model_is_of_variant(source->path, variant))
        return source_add_notice(source, "there is no variant %.200s of %s, so that is the model",
                                 variant, source->path);
    if (variant || names_a_pipeline(source->path))
        return true;
    if (!list_other_models(source->path, &others, &was_passed_over))
        return false;
    VEC_EACH (name, &others.names)
        if (could_be_meant(source, *name) && !count++)
            example = *name;
    if (!count)
        return true;
    return source_add_notice(source,
                             "the model is %s, which loaders try first; to open %s%s instead, name "
                             "that file",
                             own, example, count > 1 ? " or another" : "");
}
