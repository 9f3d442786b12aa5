#include "edit/config_follow.h"

#include "base/report.h"
#include "format/companions/names.h"
#include "format/locate/folder.h"
#include "format/locate/shard_set.h"

static bool stage_config(struct edited_files *files, const char *path, const char *torch_name)
{
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    if (!files_read(files, path, &old))
        return false;
    if (!old.data)
        return true;
    if (!config_set_dtype(&new, &old, torch_name) || !files_write(files, path, &new))
        return false;
    if (!str_eq(old.data, new.data))
        notice(COMPANIONS_FOLDER "/%s %s %s", path, files->dry_run ? "would say" : "now says",
               torch_name);
    return true;
}

static bool follow(struct edited_files *files, const char *prefix, const char *torch_name)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s" CONFIG_FILE, prefix))
        return false;
    if (stage_config(files, path, torch_name))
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
    if (starts_with(name, "adapter_model") || is_numbered_shard(name) ||
        source_is_gguf(companions->source))
        return false;
    return companions->folder_was_named || source_is_pipeline(companions->source) ||
           names_main_weights(name);
}

bool config_follow_cast(struct edited_files *files, const struct dtype *dtype, const bool *is_cast)
{
    const char *torch_name = config_dtype_name(dtype);
    const struct source *source = workspace_source(files->ws);
    if (!torch_name || setup_saves_one_file(workspace_setup(files->ws)))
        return true;
    const struct companions *companions = files_companions(files);
    if (!companions || !config_is_its_own(companions))
        return companions;
    for (size_t i = 0; i < component_count(source); i++)
        if (is_cast[i] && !follow(files, component_at(source, i).prefix, torch_name))
            return false;
    return true;
}
