#include "commit/plain.h"

#include "base/report.h"
#include "base/sys.h"
#include "draft/edits.h"
#include "draft/history.h"
#include "draft/roles.h"
#include "expr/leaves.h"

struct loader {
    struct draft *draft;
    char root[PATH_MAX];
    size_t model_files;
};

/* The files are their own record, so nothing goes to a journal or a history. */
static bool apply(struct loader *loader, const struct change *change)
{
    return history_apply(&(struct history){0}, loader->draft, change);
}

/* With NULL bytes, a folder. */
static bool add_node(struct loader *loader, struct node *folder, const char *name,
                     struct expr *bytes)
{
    AUTO_CHANGE struct change change = {.kind = CHANGE_QUIET};
    mode_t mode = bytes ? FILE_MODE : FOLDER_MODE;
    return edit_create(&change, loader->draft, folder, name, mode, bytes) && apply(loader, &change);
}

static bool add_link(struct loader *loader, struct node *folder, const char *name,
                     const char *target)
{
    AUTO_CHANGE struct change change = {.kind = CHANGE_QUIET};
    return edit_make_link(&change, loader->draft, folder, name, target) && apply(loader, &change);
}

/* A symlink to another file of the folder is a tie. One that leads outside stands for its file. */
static bool load_if_tie(struct loader *loader, struct node *folder, const char *path, bool *is_tie)
{
    char target[PATH_MAX], real[PATH_MAX];
    if (!(*is_tie = path_read_link(path, target)))
        return true;
    /* One hop only: the tensor's own file may be a symlink that leads outside. */
    if (!path_real(real, path) || !path_copy(real, path) || !path_follow_once(real))
        return add_link(loader, folder, path_name(path), target);
    if (!(*is_tie = path_within(real, loader->root) && !str_eq(real, loader->root)))
        return true;
    AUTO_BUF struct buf text = {0};
    size_t prefix = strlen(loader->root) + 1;
    buf_relative_path(&text, path + prefix, real + prefix);
    return buf_ok(&text) && add_link(loader, folder, path_name(path), text.data);
}

static bool load_file(struct loader *loader, struct node *folder, const char *path)
{
    struct stat status;
    bool is_tie;
    loader->model_files++;
    if (!load_if_tie(loader, folder, path, &is_tie))
        return false;
    if (is_tie)
        return true;
    if (sys_stat(path, &status) != 0)
        return FAIL_ERRNO("cannot examine %s", path);
    if (!S_ISREG(status.st_mode))
        return FAIL(EINVAL, "%s is not a regular file", path);
    AUTO_EXPR struct expr *bytes = expr_of_file(path, (uint64_t)status.st_size);
    return bytes && add_node(loader, folder, path_name(path), bytes);
}

static bool load_unknown_dtypes(struct draft *draft, const char *path)
{
    AUTO_BUF struct buf text = {0};
    return io_slurp(path, 100 * MIB, &text) &&
           (draft->source->vouched_dtypes = arena_strdup(&draft->source->arena, text.data));
}

static bool load_folder(struct loader *loader, struct node *folder, const char *folder_path);

static bool load_entry(struct loader *loader, struct node *folder, const char *path)
{
    const char *name = path_name(path), *shown = path + strlen(loader->root) + 1;
    struct stat status;
    if (name[0] != '.' && lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        if (!add_node(loader, folder, name, NULL))
            return false;
        return load_folder(loader, tree_child(&loader->draft->tree, folder, name), path);
    }
    if (path_role(shown, draft_naming(loader->draft)) != ROLE_SCRATCH)
        return load_file(loader, folder, path);
    if (str_eq(shown, UNKNOWN_DTYPES))
        return load_unknown_dtypes(loader->draft, path);
    if (str_eq(name, UNFINISHED_MARK))
        return FAIL(EINVAL, "%s was not unpacked to the end; unpack it again", loader->root);
    if (name[0] != '.' && ends_with(name, DATA_SUFFIX))
        return FAIL(EINVAL, "%s lies in a subfolder; add -o tree, or move it away", shown);
    notice("%s is no part of the model, and is left out", shown);
    return true;
}

static bool load_folder(struct loader *loader, struct node *folder, const char *folder_path)
{
    CLEANUP(listing_free) struct listing listing = {0};
    char path[PATH_MAX];
    if (!io_list(folder_path, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (!path_join(path, folder_path, *name) || !load_entry(loader, folder, path))
            return false;
    return true;
}

bool plain_load(struct draft *draft, const char *folder, const char *output)
{
    struct loader loader = {draft};
    if (!(draft->source = source_new("")) || !path_real(loader.root, folder))
        return false;
    if (container_of_name(output))
        draft->source->container = container_of_name(output);
    if (!load_folder(&loader, draft->tree.root, loader.root))
        return false;
    return loader.model_files ||
           FAIL(EINVAL, "%s holds no NAME" DATA_SUFFIX " and NAME" SPEC_SUFFIX " files", folder);
}
