#include "open/nearby.h"

#include "base/mounts.h"
#include "base/report.h"
#include "format/locate/folder.h"
#include "format/locate/pipeline.h"
#include "format/locate/weights_name.h"
#include "open/other_stages.h"

void warn_of_lone_shard(const char *model)
{
    char folder[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    AUTO_BUF struct buf quoted = {0};
    buf_json_stored(&quoted, path_name(model));
    path_folder(folder, model);
    if (!buf_ok(&quoted) || !io_list(folder, &listing))
        return;
    VEC_EACH (name, &listing.names) {
        AUTO_BUF struct buf text = {0};
        if (!is_index_of_any_format(*name) || !path_join(path, folder, *name))
            continue;
        if (mounts_lie_behind(path) || !io_slurp(path, INDEX_LIMIT, &text))
            continue;
        if (strstr(text.data, quoted.data))
            notice("this is one shard of %s, an index that goes stale if you add, remove, "
                   "rename or resize tensors here; mount the folder to keep it right",
                   *name);
    }
}

void warn_of_other_edits(const char *model)
{
    AUTO_SOURCE struct source *source = source_open(model);
    if (source)
        other_stages_tell(source, NULL);
}

void warn_of_edits_nearby(struct setup setup)
{
    char path[PATH_MAX];
    CLEANUP(listing_free) struct listing others = {0};
    bool was_passed_over;
    if (!setup.folder_was_named || !list_other_models(setup.model, &others, &was_passed_over))
        return;
    VEC_EACH (name, &others.names)
        if (path_sibling(path, setup.model, *name))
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
