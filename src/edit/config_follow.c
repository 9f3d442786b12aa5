#include "edit/config_follow.h"

#include <unistd.h>

#include "base/report.h"
#include "draft/companion_edits.h"
#include "expr/leaves.h"
#include "format/companions/names.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/locate/shard_set.h"

struct following {
    struct change *change;
    struct workspace *ws;
    struct companions companions;
    const char *torch_name;
    bool dry_run;
};

static bool read_shown(const struct following *following, const struct shown *shown,
                       const char *path, struct buf *text)
{
    if (!shown->node)
        return companion_slurp(&following->companions, path, text);
    expr_seal(shown->node->face.bytes);
    return face_check_whole(&shown->node->face) &&
           read_companion_text(shown->node->face.bytes, text);
}

/* The cast must not stage what would then block its commit. */
static bool check_savable(const struct workspace *ws, const struct shown *shown, const char *real)
{
    if (shown->node || setup_awaits_output(workspace_setup(ws)))
        return true;
    if (is_in_hub_cache(real))
        return FAIL(EINVAL, "it is in the Hugging Face cache");
    return access(real, W_OK) == 0 || FAIL(EINVAL, "you may not write it");
}

static bool stage_config(struct following *following, const char *path)
{
    char real[PATH_MAX];
    AUTO_CHANGE struct change cover = {0};
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    struct shown shown;
    if (!companion_look(&shown, workspace_draft(following->ws), &following->companions, path) ||
        !companion_path(&following->companions, path, real))
        return false;
    if (!shown_exists(&shown) || shown_is_folder(&shown))
        return true;
    /* The fingerprint is taken before the reading, so that a change in between shows. */
    if (!companion_cover(&cover, &following->companions, path, &shown))
        return false;
    if (!read_shown(following, &shown, path, &old) ||
        !config_set_dtype(&new, &old, following->torch_name))
        return false;
    if (str_eq(old.data, new.data))
        return true;
    if (!check_savable(following->ws, &shown, real))
        return false;
    AUTO_EXPR struct expr *bytes = expr_of_text(&new);
    if (!bytes)
        return false;
    VEC_EACH (effect, &cover.effects)
        change_set(following->change, effect->path, &effect->face);
    companion_put(following->change, path, bytes, shown.node ? shown.node->face.mode : FILE_MODE);
    notice(COMPANIONS_FOLDER "/%s %s %s", path, following->dry_run ? "would say" : "now says",
           following->torch_name);
    return true;
}

static bool follow(struct following *following, const char *prefix)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s" CONFIG_FILE, prefix))
        return false;
    if (stage_config(following, path))
        return true;
    if (last_error()->code != EINVAL && last_error()->code != EACCES)
        return false;
    notice("warning: " COMPANIONS_FOLDER "/%s stays as it is, and may name the old dtype: %s", path,
           last_error()->message);
    return true;
}

bool config_is_its_own(const struct companions *companions)
{
    const char *name = path_name(companions->model);
    if (starts_with(name, "adapter_model") || is_numbered_shard(name))
        return false;
    return companions->folder_was_named || source_is_pipeline(companions->source) ||
           names_main_weights(name);
}

bool config_follow_cast(struct change *change, struct workspace *ws, const struct dtype *dtype,
                        const bool *is_cast, bool dry_run)
{
    if (!config_dtype_name(dtype) || setup_saves_one_file(workspace_setup(ws)))
        return true;
    struct following following = {change, ws, .torch_name = config_dtype_name(dtype),
                                  .dry_run = dry_run};
    struct source *source = workspace_source(ws);
    bool ok = workspace_companions(ws, source, &following.companions);
    bool follows = ok && config_is_its_own(&following.companions);
    for (size_t i = 0; ok && follows && i < component_count(source); i++)
        ok = !is_cast[i] || follow(&following, component_at(source, i).prefix);
    companions_free(&following.companions);
    return ok;
}
