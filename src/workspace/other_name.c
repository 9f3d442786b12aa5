#include "workspace/other_name.h"

#include "base/relay_link.h"

bool other_name_find(struct other_name *other, const struct workspace *ws)
{
    char target[PATH_MAX], home[PATH_MAX], folder[PATH_MAX], own_folder[PATH_MAX];
    *other = (struct other_name){0};
    /* Format 1 notes no origin, and has no companions. */
    if (*ws->output || ws->stage.format == 1)
        return true;
    if (!workspace_target(ws, target) || !stage_read_origin(&ws->stage, other->path))
        return false;
    if (str_eq(other->path, ws->stage.origin)) {
        *other->path = '\0';
        return true;
    }
    if (!*other->path && !path_copy(other->path, target))
        return false;
    other->leads_here = path_home(home, other->path) && str_eq(home, target);
    path_folder(folder, other->path);
    path_folder(own_folder, *ws->stage.origin ? ws->stage.origin : target);
    /* If one symlink is gone and another is open, their folder has been moved. */
    bool has_moved = !other->leads_here && *ws->stage.origin;
    other->has_other_folder = !has_moved && !str_eq(folder, own_folder);
    return true;
}

bool other_name_refuse(const struct other_name *other, const struct workspace *ws)
{
    if (other->leads_here)
        return FAIL(EBUSY,
                    "%s shares its file with %s, and the edits in %s are that model's; commit or "
                    "discard them there first",
                    ws->model, other->path, ws->stage.folder);
    return FAIL(EINVAL,
                "the edits in %s were made through the symlink %s, which is gone; put it back, or "
                "drop them with `stfs discard`",
                ws->stage.folder, other->path);
}
