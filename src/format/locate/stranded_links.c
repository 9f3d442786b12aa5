#include "format/locate/stranded_links.h"

#include "base/switched_file.h"

enum { RENAMES_SHOWN = 8 };

/* The symlink of file number N leads to PREFIX-now/N. Its versions are PREFIX-oldN and -newN. */
struct stranded {
    char switch_link[PATH_MAX], prefix[PATH_MAX], number[PATH_MAX];
};

static bool is_stranded(const char *path, struct stranded *link)
{
    char target[PATH_MAX];
    /* A hidden symlink has yet to take the place of its file. */
    if (starts_with(path_name(path), ".stfs-") || !is_switched_file(path, NULL) ||
        !path_read_link(path, target))
        return false;
    if (!path_sibling(link->switch_link, path, target) ||
        !path_copy(link->number, path_name(target)))
        return false;
    path_folder(link->switch_link, link->switch_link);
    const char *name = path_name(link->switch_link);
    if (!path_format(link->prefix, "%.*s", (int)(strlen(name) - strlen(SWITCH_ENDING)), name))
        return false;
    /* A commit that is running settles its symlinks before it removes the switch link. */
    return !path_exists(link->switch_link) && is_switched_file(path, NULL);
}

/* Once a new version has taken its name, the others must follow it. */
static const char *find_side(const struct listing *listing, const char *prefix)
{
    char new[PATH_MAX];
    VEC_EACH (name, &listing->names) {
        if (!starts_with(*name, prefix) || !starts_with(*name + strlen(prefix), "-old"))
            continue;
        const char *number = *name + strlen(prefix) + strlen("-old");
        if (path_format(new, "%s-new%s", prefix, number) && !listing_has(listing, new))
            return "new";
    }
    return "old";
}

static bool has_hidden_files(const struct listing *listing)
{
    VEC_EACH (name, &listing->names)
        if (starts_with(*name, ".stfs-"))
            return true;
    return false;
}

static bool check_folder(const char *folder)
{
    CLEANUP(listing_free) struct listing listing = {0};
    AUTO_BUF struct buf renames = {0};
    char path[PATH_MAX], began_in[PATH_MAX];
    struct stranded link;
    size_t count = 0;
    if (!io_list(folder, &listing))
        return last_error()->code != ENOMEM;
    if (!has_hidden_files(&listing))
        return true;
    VEC_EACH (name, &listing.names) {
        if (count > RENAMES_SHOWN || !path_join(path, folder, *name) || !is_stranded(path, &link))
            continue;
        const char *side = find_side(&listing, link.prefix);
        /* A file that this side lacks is rightly not there. */
        if (!path_format(path, "%s-%s%s", link.prefix, side, link.number) ||
            !listing_has(&listing, path))
            continue;
        path_folder(began_in, link.switch_link);
        if (++count <= RENAMES_SHOWN)
            buf_printf(&renames, "%s%s to %s", count > 1 ? ", " : "", path, *name);
        else
            buf_str(&renames, ", and the next ones that stfs then names");
    }
    if (!count)
        return true;
    return buf_ok(&renames) &&
           FAIL(EINVAL,
                "a commit that began in %s was cut off, and that folder is gone; put it back and "
                "run `stfs status` on it, or else rename the hidden files in %s: %s",
                began_in, folder, renames.data);
}

bool check_no_stranded_links(const char *path)
{
    char folder[PATH_MAX];
    if (path_is_folder(path))
        return check_folder(path);
    path_folder(folder, path);
    bool may_have_one = ends_with(path, ".json") || is_switched_file(path, NULL);
    return !may_have_one || check_folder(folder);
}
