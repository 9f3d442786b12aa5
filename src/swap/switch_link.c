#include "swap/switch_link.h"

#include <unistd.h>

#include "base/switched_file.h"
#include "base/sys.h"
#include "swap/swap_paths.h"

#define RELAY "now"
#define NEXT_RELAY "next"
#define BLANK "blank"

static const struct side {
    const char *folder, *role;
} sides[] = {[RELAY_BEFORE] = {"before", "old"}, [RELAY_AFTER] = {"after", "new"}};

/* Its text is relative, so that the model stays whole if its folder is moved or copied. */
static bool make_symlink(const char *target, const char *path)
{
    char from[PATH_MAX], text[PATH_MAX];
    if (!path_in_real_folder(from, path) || !path_relative(text, from, target))
        return false;
    return sys_symlink(text, path) == 0 || FAIL_ERRNO("cannot create the symlink %s", path);
}

/* A file's name in a side's folder, or through the relay. */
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
    AUTO_CLOSE struct file file = NO_FILE;
    if (path_exists(path))
        return true;
    if (!file_open(&file, path, O_WRONLY | O_CREAT | O_EXCL, 0644))
        return false;
    return file_write(file, no_tensors, sizeof no_tensors - 1, 0) && file_sync(file);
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

static bool add_side(const struct swap *swap, const struct side *side, const char *relay_role)
{
    char folder[PATH_MAX], relay[PATH_MAX];
    if (!hidden_path(swap, side->folder, folder) || !io_make_folder(folder, 0755))
        return false;
    for (size_t file = 0; file < swap->files.count; file++)
        if (!add_entry(swap, side, file))
            return false;
    return hidden_path(swap, relay_role, relay) && make_symlink(folder, relay);
}

static bool add_links(const struct swap *swap)
{
    enum relay_side side;
    if (!for_each_file(swap, hold_by_link) || !add_side(swap, &sides[RELAY_AFTER], NEXT_RELAY))
        return false;
    /* Some storage, such as sshfs with follow_symlinks, makes a symlink and then hides it. */
    return add_side(swap, &sides[RELAY_BEFORE], RELAY) && relay_find_side(swap, &side);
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

bool relay_build(struct swap *swap)
{
    char relay[PATH_MAX];
    swap->relayed = add_links(swap);
    if (swap->relayed)
        return sync_side(swap, &sides[RELAY_BEFORE]) && sync_side(swap, &sides[RELAY_AFTER]);
    /* Storage without links answers with anything from EPERM to, in rclone's case, EIO. */
    int code = last_error()->code;
    if (code == ENOSPC || code == EDQUOT || code == ENOMEM)
        return false;
    return hidden_path(swap, RELAY, relay) && io_remove(relay) && for_each_file(swap, let_go);
}

static bool connect_file(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], held[PATH_MAX], link[PATH_MAX], entry[PATH_MAX];
    if (!home_path(swap, file, home) || !temporary_path(swap, file, "old", held) ||
        !entry_path(swap, RELAY, file, entry))
        return false;
    /* This fails if someone has taken the name meanwhile. */
    if (!path_exists(held))
        return make_symlink(entry, home);
    return temporary_path(swap, file, "link", link) && make_symlink(entry, link) &&
           io_rename(link, home);
}

bool relay_connect(const struct swap *swap)
{
    return for_each_file(swap, connect_file) && sync_folders(swap);
}

bool relay_turn(const struct swap *swap)
{
    char next[PATH_MAX], relay[PATH_MAX];
    return hidden_path(swap, NEXT_RELAY, next) && hidden_path(swap, RELAY, relay) &&
           io_rename(next, relay);
}

bool relay_find_side(const struct swap *swap, enum relay_side *side)
{
    char relay[PATH_MAX], text[PATH_MAX] = "";
    *side = RELAY_ABSENT;
    if (!hidden_path(swap, RELAY, relay))
        return false;
    if (readlink(relay, text, sizeof text - 1) >= 0) {
        *side = ends_with(text, sides[RELAY_AFTER].folder) ? RELAY_AFTER : RELAY_BEFORE;
        return true;
    }
    /* Storage that hides symlinks looks like such a copy, and there the hidden files are needed. */
    if (errno == EINVAL && swap->relayed)
        return FAIL(
            EINVAL,
            "a commit was cut off, and its symlink %s shows as a folder; if this is a copy "
            "that followed symlinks, its model is whole, so take it out with `stfs convert`",
            relay);
    return errno == ENOENT || FAIL_ERRNO("cannot read the symlink %s", relay);
}

/* A file that is no symlink of this relay is settled already, or is someone else's by now. */
static bool settle_file(const struct swap *swap, const struct side *side, size_t file)
{
    char home[PATH_MAX], relay[PATH_MAX], version[PATH_MAX];
    if (!home_path(swap, file, home) || !hidden_name(swap, RELAY, relay) ||
        !temporary_path(swap, file, side->role, version))
        return false;
    if (!is_relay_link(home, relay))
        return true;
    return path_exists(version) ? io_rename(version, home) : io_remove(home);
}

bool relay_settle(const struct swap *swap, enum relay_side side)
{
    for (size_t file = 0; file < swap->files.count; file++)
        if (!settle_file(swap, &sides[side], file))
            return false;
    if (side == RELAY_AFTER && !for_each_file(swap, keep_original))
        return false;
    return sync_folders(swap);
}
