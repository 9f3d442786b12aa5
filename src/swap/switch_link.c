#include "swap/switch_link.h"

#include <unistd.h>

#include "base/switched_file.h"
#include "base/sys.h"
#include "swap/swap_paths.h"

#define SWITCH_LINK "now"
#define NEXT_SWITCH_LINK "next"
#define BLANK "blank"

static const struct side {
    const char *folder, *role;
} sides[] = {[SWITCH_BEFORE] = {"before", "old"}, [SWITCH_AFTER] = {"after", "new"}};

/* Its text is relative, so that the model stays whole if its folder is moved or copied. */
static bool make_symlink(const char *target, const char *path)
{
    char from[PATH_MAX], text[PATH_MAX];
    if (!path_in_real_folder(from, path) || !path_relative(text, from, target))
        return false;
    return sys_symlink(text, path) == 0 || FAIL_ERRNO("cannot create the symlink %s", path);
}

/* A file's name in a side's folder, or through the switch link. */
static bool entry_path(const struct swap *swap, const char *folder, size_t file, PATH_OUT(path))
{
    return hidden_path(swap, folder, path) && path_format(path, "%s/%zu", path, file);
}

static bool hold_by_link(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], held[PATH_MAX];
    if (!home_path(swap, file, home) || !temporary_path(swap, file, "old", held))
        return false;
    if (!path_exists(home))
        return true;
    return sys_link(home, held) == 0 || FAIL_ERRNO("cannot link to %s", home);
}

static bool write_blank(const char *path)
{
    static const char no_tensors[] = "\10\0\0\0\0\0\0\0{}      ";
    return path_exists(path) || io_write_new(path, 0644, no_tensors, sizeof no_tensors - 1);
}

static bool add_entry(const struct swap *swap, const struct side *side, size_t file)
{
    char version[PATH_MAX], entry[PATH_MAX];
    if (!temporary_path(swap, file, side->role, version) ||
        !entry_path(swap, side->folder, file, entry))
        return false;
    if (path_exists(version))
        return make_symlink(version, entry);
    if (!swap->files.items[file].is_shard)
        return true;
    return hidden_path(swap, BLANK, version) && write_blank(version) &&
           make_symlink(version, entry);
}

static bool add_side(const struct swap *swap, const struct side *side, const char *switch_link_role)
{
    char folder[PATH_MAX], switch_link[PATH_MAX];
    if (!hidden_path(swap, side->folder, folder) || !io_make_folder(folder, 0755))
        return false;
    for (size_t file = 0; file < swap->files.count; file++)
        if (!add_entry(swap, side, file))
            return false;
    return hidden_path(swap, switch_link_role, switch_link) && make_symlink(folder, switch_link);
}

static bool add_links(const struct swap *swap)
{
    enum switch_side side;
    if (!for_each_file(swap, hold_by_link) ||
        !add_side(swap, &sides[SWITCH_AFTER], NEXT_SWITCH_LINK))
        return false;
    /* Some storage, such as sshfs with follow_symlinks, makes a symlink and then hides it. */
    return add_side(swap, &sides[SWITCH_BEFORE], SWITCH_LINK) && switch_link_side(swap, &side);
}

static bool sync_side(const struct swap *swap, const struct side *side)
{
    char folder[PATH_MAX];
    return hidden_path(swap, side->folder, folder) && io_sync_folder(folder);
}

static bool let_go(const struct swap *swap, size_t file)
{
    char held[PATH_MAX];
    return temporary_path(swap, file, "old", held) && io_remove(held);
}

bool switch_link_build(struct swap *swap)
{
    char switch_link[PATH_MAX];
    swap->is_linked = add_links(swap);
    if (swap->is_linked)
        return sync_side(swap, &sides[SWITCH_BEFORE]) && sync_side(swap, &sides[SWITCH_AFTER]);
    /* Storage without links answers with anything from EPERM to, in rclone's case, EIO. */
    int code = last_error()->code;
    if (code == ENOSPC || code == EDQUOT || code == ENOMEM)
        return false;
    return hidden_path(swap, SWITCH_LINK, switch_link) && io_remove(switch_link) &&
           for_each_file(swap, let_go);
}

static bool connect_file(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], held[PATH_MAX], link[PATH_MAX], entry[PATH_MAX];
    if (!home_path(swap, file, home) || !temporary_path(swap, file, "old", held) ||
        !entry_path(swap, SWITCH_LINK, file, entry))
        return false;
    /* This fails if someone has taken the name meanwhile. */
    if (!path_exists(held))
        return make_symlink(entry, home);
    return temporary_path(swap, file, "link", link) && make_symlink(entry, link) &&
           io_rename(link, home);
}

bool switch_link_connect(const struct swap *swap)
{
    return for_each_file(swap, connect_file) && sync_folders(swap);
}

bool switch_link_turn(const struct swap *swap)
{
    char next[PATH_MAX], switch_link[PATH_MAX];
    return hidden_path(swap, NEXT_SWITCH_LINK, next) &&
           hidden_path(swap, SWITCH_LINK, switch_link) && io_rename(next, switch_link);
}

bool switch_link_side(const struct swap *swap, enum switch_side *side)
{
    char switch_link[PATH_MAX], text[PATH_MAX] = "";
    *side = SWITCH_ABSENT;
    if (!hidden_path(swap, SWITCH_LINK, switch_link))
        return false;
    if (readlink(switch_link, text, sizeof text - 1) >= 0) {
        *side = ends_with(text, sides[SWITCH_AFTER].folder) ? SWITCH_AFTER : SWITCH_BEFORE;
        return true;
    }
    /* Storage that hides symlinks looks like such a copy, and there the hidden files are needed. */
    if (errno == EINVAL && swap->is_linked)
        return FAIL(
            EINVAL,
            "a commit was cut off, and its symlink %s shows as a folder; if this is a copy "
            "that followed symlinks, its model is whole, so take it out with `stfs convert`",
            switch_link);
    return errno == ENOENT || FAIL_ERRNO("cannot read the symlink %s", switch_link);
}

/* A file that is no symlink of this switch link is settled already, or is someone else's by now. */
static bool settle_file(const struct swap *swap, const struct side *side, size_t file)
{
    char home[PATH_MAX], switch_link[PATH_MAX], version[PATH_MAX];
    if (!home_path(swap, file, home) || !hidden_name(swap, SWITCH_LINK, switch_link) ||
        !temporary_path(swap, file, side->role, version))
        return false;
    if (!is_switched_file(home, switch_link))
        return true;
    return path_exists(version) ? io_rename(version, home) : io_remove(home);
}

bool switch_link_settle(const struct swap *swap, enum switch_side side)
{
    for (size_t file = 0; file < swap->files.count; file++)
        if (!settle_file(swap, &sides[side], file))
            return false;
    if (side == SWITCH_AFTER && !for_each_file(swap, keep_original))
        return false;
    return sync_folders(swap);
}
