#include "swap/interim.h"

#include "base/copy.h"
#include "base/sys.h"
#include "swap/swap_paths.h"

/* The name is visible and has the usual ending, since loaders go by both. */
bool swap_interim_name(const struct swap *swap, const char *name, PATH_OUT(interim))
{
    const char *last = path_name(name);
    return path_format(interim, "%.*sstfs-%08" PRIx64 "-%s", (int)(last - name), name, swap->token,
                       last);
}

/* A shard's interim file, and the interim index's name for it, which differ for a symlink. */
static bool interim_paths(const struct swap *swap, size_t file, PATH_OUT(home), PATH_OUT(listed))
{
    char name[PATH_MAX];
    if (!swap_interim_name(swap, swap->files.items[file].name, name))
        return false;
    if (!path_sibling(listed, swap->anchor, name))
        return false;
    return home_path(swap, file, home) && path_sibling(home, home, path_name(name));
}

static bool needs_interim_name(const struct swap *swap, size_t file)
{
    const struct swap_file *listed = &swap->files.items[file];
    return !swap->is_linked && file != pivot_of(swap) && !listed->drop && !listed->follows;
}

bool swap_needs_interim(const struct swap *swap)
{
    for (size_t file = 0; file < swap->files.count; file++)
        if (needs_interim_name(swap, file))
            return true;
    return false;
}

bool interim_add_shard(const struct swap *swap, size_t file)
{
    char written[PATH_MAX], home[PATH_MAX], listed[PATH_MAX];
    if (!needs_interim_name(swap, file))
        return true;
    if (!swap_temporary(swap, file, written) || !interim_paths(swap, file, home, listed))
        return false;
    if (!io_rename(written, home))
        return false;
    if (path_exists(listed))
        return true;
    return sys_symlink(home, listed) == 0 || FAIL_ERRNO("cannot create %s", listed);
}

bool interim_remove_shard(const struct swap *swap, size_t file)
{
    char home[PATH_MAX], listed[PATH_MAX];
    if (!needs_interim_name(swap, file))
        return true;
    return interim_paths(swap, file, home, listed) && io_remove(listed) && io_remove(home);
}

bool interim_take_usual_name(const struct swap *swap, size_t file)
{
    char interim[PATH_MAX], listed[PATH_MAX], twin[PATH_MAX], home[PATH_MAX];
    if (!needs_interim_name(swap, file))
        return true;
    if (!interim_paths(swap, file, interim, listed) || !swap_temporary(swap, file, twin) ||
        !home_path(swap, file, home))
        return false;
    if (!io_remove(twin) || !link_or_copy(interim, twin))
        return false;
    return io_rename(twin, home);
}
