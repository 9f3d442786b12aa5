#include "journal/v1/v1.h"

#include "format/locate/folder.h"
#include "journal/head.h"

/* The stage of an output, or one that is named, is the same whichever model is opened. */
static bool stage_is_for(const struct stage *stage, const char *model)
{
    if (!path_exists(stage->journal_path))
        return false;
    AUTO_SOURCE struct source *source = source_open(model);
    return source && head_peek_is_for(stage, source);
}

bool v1_pick_model(PATH_OUT(model), const struct stage *stage, bool (*locate)(void *context),
                   void *context)
{
    char favourite[PATH_MAX];
    CLEANUP(listing_free) struct listing others = {0};
    bool was_passed_over;
    if (!list_other_models(model, &others, &was_passed_over))
        return false;
    if (!was_passed_over)
        return true;
    bool favourite_has_stage = path_exists(stage->journal_path);
    if (!path_copy(favourite, model) || !path_sibling(model, favourite, others.names.items[0]) ||
        !locate(context))
        return false;
    if (favourite_has_stage ? stage_is_for(stage, model) : path_exists(stage->journal_path))
        return true;
    return path_copy(model, favourite) && locate(context);
}

struct source *v1_open_source(const struct stage *stage, const struct journal_head *head,
                              const char *path, struct source_options options)
{
    options.as_released = head->as_released || (head->present && v1_wrote(stage));
    struct source *source = source_open_with(path, options);
    struct error cause = *last_error();
    if (!options.dequantize || !stage_is_attached(stage) ||
        (source && head_peek_is_for(stage, source)))
        return source;
    options.unrefined = true;
    AUTO_SOURCE struct source *earlier = source_open_with(path, options);
    if (!earlier || !head_peek_is_for(stage, earlier)) {
        *last_error() = cause;
        return source;
    }
    earlier->misreading =
        arena_strdup(&earlier->arena, source ? "this stfs reads them otherwise" : cause.message);
    source_unref(source);
    return earlier->misreading ? source_ref(earlier) : NULL;
}
