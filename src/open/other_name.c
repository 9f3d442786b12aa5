#include "open/other_name.h"

#include "base/switched_file.h"
#include "journal/v1/v1.h"

bool other_name_find(struct other_name *other, const struct stage *stage, const char *model)
{
    char own[PATH_MAX], target[PATH_MAX], noted[PATH_MAX], home[PATH_MAX];
    *other = (struct other_name){0};
    /* Format 1 notes no origin, and has no companions. */
    if (v1_wrote(stage) || !path_exists(model))
        return true;
    if (!path_in_real_folder(own, model) || !path_home(target, model) ||
        !stage_read_origin(stage, noted))
        return false;
    if (!path_sibling(noted, target, *noted ? noted : path_name(target)))
        return false;
    /* If its folder is gone, the path stays as it was noted. */
    if (!path_in_real_folder(other->path, noted) && !path_copy(other->path, noted))
        return false;
    if (str_eq(other->path, own)) {
        *other->path = '\0';
        return true;
    }
    other->leads_here = path_home(home, other->path) && str_eq(home, target);
    path_folder(noted, other->path);
    path_folder(own, own);
    other->has_other_folder = !str_eq(noted, own);
    return true;
}

bool other_name_has_own_shards(const struct other_name *other, const struct source *source)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    if (!other->has_other_folder || !source_has_parts(source))
        return false;
    VEC_EACH (shard, &source->shards) {
        if (shard->file.fd < 0)
            continue;
        bool are_found = path_sibling(theirs, other->path, shard->name) &&
                         path_real(theirs, theirs) && path_real(ours, shard->file.path);
        if (!are_found || !str_eq(ours, theirs))
            return true;
    }
    return false;
}

bool other_name_refuse(const struct other_name *other, const struct stage *stage, const char *model)
{
    if (other->leads_here)
        return FAIL(EBUSY,
                    "%s shares its file with %s, and the edits in %s are that model's; commit or "
                    "discard them there first",
                    model, other->path, stage->folder);
    return FAIL(EINVAL,
                "the edits in %s were made through the symlink %s, which is gone; put it back, or "
                "drop them with `stfs discard`",
                stage->folder, other->path);
}
