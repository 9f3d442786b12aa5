#include "workspace/folder.h"

#include "expr/leaves.h"
#include "expr/overlay.h"
#include "workspace/directory.h"
#include "workspace/intake.h"
#include "workspace/internal.h"

bool fail_as_weights(const char *path)
{
    return FAIL(EROFS,
                COMPANIONS_FOLDER "/%s: the weights and their index are not written here; edit the "
                                  "tensors in the mount's root or in " VIEWS_FOLDER "/npy",
                path);
}

static bool look(struct shown *shown, struct model_folder folder, const char *path)
{
    if (strlen(path_name(path)) > NAME_MAX)
        return FAIL_CODE(ENAMETOOLONG);
    if (companion_is_reserved(folder.companions, path))
        return fail_as_weights(path);
    return companion_look(shown, &folder.ws->draft, folder.companions, path);
}

static bool look_at_existing(struct shown *shown, struct model_folder folder, const char *path)
{
    return look(shown, folder, path) && (shown_exists(shown) || FAIL_CODE(ENOENT));
}

/* The kernel may still hold a folder that an undo has taken away. */
static bool check_parent(struct model_folder folder, const char *path)
{
    char parent[PATH_MAX];
    struct shown shown;
    if (!strchr(path, '/'))
        return true;
    path_folder(parent, path);
    if (!companion_look(&shown, &folder.ws->draft, folder.companions, parent))
        return false;
    return shown_is_folder(&shown) || FAIL_CODE(ENOENT);
}

static bool put_empty(struct change *change, struct workspace *ws, const char *path, mode_t mode,
                      bool is_open)
{
    AUTO_EXPR struct expr *empty = overlay_new(&ws->journal.staged_files, NULL);
    if (!empty)
        return false;
    empty->staged->open = is_open;
    companion_put(change, path, empty, mode);
    return true;
}

struct node *folder_make(struct model_folder folder, const char *path, mode_t mode)
{
    AUTO_CHANGE struct change change = {0};
    struct shown shown;
    if (!look(&shown, folder, path) || !check_parent(folder, path))
        return NULL;
    if (shown_exists(&shown))
        return FAIL_NULL(EEXIST, "%s", strerror(EEXIST));
    if (S_ISDIR(mode))
        companion_put(&change, path, NULL, mode);
    else if (!put_empty(&change, folder.ws, path, mode, false))
        return NULL;
    return directory_apply(folder.ws, &change) ? companion_node(&folder.ws->draft, path) : NULL;
}

/* The copy is synced, since the user has written nothing that power loss could excuse. */
static bool put_bytes(struct change *change, struct workspace *ws, struct expr *original,
                      mode_t mode, const char *to)
{
    AUTO_INTAKE struct intake intake = {0};
    if (!intake_begin(&intake, ws))
        return false;
    struct byte_reader reader = expr_reader(original);
    if (!intake_copy(&intake, &reader) || !intake_finish(&intake, true))
        return false;
    companion_put(change, to, intake.bytes, mode | S_IWUSR);
    return true;
}

static bool put_copy(struct change *change, struct model_folder folder, const char *from,
                     const struct stat *status, const char *to)
{
    char real[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    if (!companion_path(folder.companions, from, real) ||
        !companion_rewrite(folder.companions, from, &text))
        return false;
    AUTO_EXPR struct expr *original =
        text.data ? expr_of_text(&text) : expr_of_file(real, (uint64_t)status->st_size);
    return original && put_bytes(change, folder.ws, original, status->st_mode, to);
}

bool folder_take_over(struct model_folder folder, const char *path, struct expr *shown_bytes,
                      bool keep_bytes, struct node *spare)
{
    AUTO_CHANGE struct change change = {0};
    struct shown shown;
    if (!look_at_existing(&shown, folder, path))
        return false;
    assert(!shown.node || shown_bytes);
    if (!companion_cover(&change, folder.companions, path, &shown))
        return false;
    mode_t mode = (shown.node ? shown.node->face.mode : shown.status.st_mode) | S_IWUSR;
    bool is_put = !keep_bytes   ? put_empty(&change, folder.ws, path, mode, true)
                  : shown_bytes ? put_bytes(&change, folder.ws, shown_bytes, mode, path)
                                : put_copy(&change, folder, path, &shown.status, path);
    if (!is_put)
        return false;
    change_use_spare(&change, spare);
    return directory_apply(folder.ws, &change);
}

static bool check_covered(void *draft, const char *path, const struct companion *found)
{
    return found->fate != FATE_CARRIED || companion_is_covered(draft, path) || FAIL_CODE(ENOTEMPTY);
}

static bool check_removable(struct model_folder folder, const char *path, const struct shown *shown)
{
    if (!shown_is_folder(shown))
        return true;
    if (shown->node && shown->node->folder->live)
        return FAIL_CODE(ENOTEMPTY);
    return !shown->on_disk ||
           companions_walk(folder.companions, path, check_covered, &folder.ws->draft);
}

bool folder_remove(struct model_folder folder, const char *path)
{
    AUTO_CHANGE struct change change = {0};
    struct shown shown;
    if (!look_at_existing(&shown, folder, path) || !check_removable(folder, path, &shown))
        return false;
    if (!companion_cover(&change, folder.companions, path, &shown))
        return false;
    if (shown.node)
        change_remove(&change, companion_node_path(&change, path));
    return directory_apply(folder.ws, &change);
}

struct moving {
    struct model_folder folder;
    const char *from, *to;
    struct change *change;
};

/* Adds the effects for what the disk shows at `path`, which is `from` or lies below it. */
static bool move_from_disk(struct moving *moving, const char *path, const struct shown *shown)
{
    char to[PATH_MAX];
    if (!shown->on_disk)
        return true;
    if (!path_format(to, "%s%s", moving->to, path + strlen(moving->from)) ||
        !companion_cover(moving->change, moving->folder.companions, path, shown))
        return false;
    if (!S_ISDIR(shown->status.st_mode))
        return put_copy(moving->change, moving->folder, path, &shown->status, to);
    companion_put(moving->change, to, NULL, FOLDER_MODE);
    return true;
}

static bool move_inner(void *context, const char *path, const struct companion *found)
{
    struct moving *moving = context;
    struct shown shown;
    if (!companion_look(&shown, &moving->folder.ws->draft, moving->folder.companions, path))
        return false;
    return move_from_disk(moving, path, &shown);
}

static bool check_rename(const struct moving *moving, const struct shown *moved,
                         const struct shown *replaced)
{
    if (path_within(moving->to, moving->from))
        return FAIL_CODE(EINVAL);
    if (!shown_exists(replaced))
        return check_parent(moving->folder, moving->to);
    if (shown_is_folder(moved) != shown_is_folder(replaced))
        return FAIL_CODE(shown_is_folder(moved) ? ENOTDIR : EISDIR);
    return check_removable(moving->folder, moving->to, replaced);
}

bool folder_rename(struct model_folder folder, const char *from, const char *to)
{
    AUTO_CHANGE struct change change = {0};
    struct moving moving = {folder, from, to, &change};
    struct shown moved, replaced;
    if (str_eq(from, to))
        return true;
    if (!look_at_existing(&moved, folder, from) || !look(&replaced, folder, to) ||
        !check_rename(&moving, &moved, &replaced))
        return false;
    if (!companion_cover(&change, folder.companions, to, &replaced))
        return false;
    if (moved.node)
        change_move(&change, companion_node_path(&change, from), companion_node_path(&change, to));
    if (!move_from_disk(&moving, from, &moved))
        return false;
    bool has_inner = moved.on_disk && shown_is_folder(&moved);
    if (has_inner && !companions_walk(folder.companions, from, move_inner, &moving))
        return false;
    return directory_apply(folder.ws, &change);
}
