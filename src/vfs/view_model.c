/*
 * .as/model and .as/tensors.jsonl. An unchanged shard is a regular file here too, not a symlink:
 * through a symlink, a careless save would overwrite the source, and `cp -r` would copy nothing.
 */
#include "arch/config.h"
#include "base/clock.h"
#include "base/hash.h"
#include "draft/companion_edits.h"
#include "draft/names.h"
#include "format/component.h"
#include "vfs/raw.h"
#include "vfs/snapshot.h"

/* While there are problems there is no layout, so a checkpoint shows just this. */
#define CONVERTED_NAME "model.safetensors"

/* What a name in .as/model is: one of these, or with problems none. */
struct model_file {
    struct view_file file;
    enum view_kind kind;
    struct snapshot *snapshot;
    const struct laid_file *laid; /* as a commit would write it */
    const struct buf *text;       /* the index, the tensor list or the summary */
    struct expr *on_disk;         /* a source file that is shown as it is */
    struct buf rewritten;
    size_t pinned; /* how many of the laid tensors are */
    bool is_folder, is_companion;
};

/* The path of a file of weights or an index, or NULL past the last. An empty one is no file. */
static const char *weights_path(const struct snapshot *snapshot, size_t position)
{
    const struct layout *layout = &snapshot->review.layout;
    const struct source *source = snapshot->review.plan.source;
    const string_list *own = &snapshot->review.companions.own_files;
    if (snapshot->review.plan.problems.count && !source_is_writable(source) &&
        !source_is_pipeline(source))
        return position ? NULL : CONVERTED_NAME;
    if (snapshot->review.plan.problems.count)
        return position < own->count ? own->items[position] : NULL;
    if (position < layout->indexes.count)
        return layout->indexes.items[position].name;
    position -= layout->indexes.count;
    if (position >= layout->files.count)
        return NULL;
    const struct laid_file *file = &layout->files.items[position];
    return layout_keeps(file) ? file->name : "";
}

enum weights_at { NO_WEIGHTS, WEIGHTS_FILE, WEIGHTS_FOLDER };

static enum weights_at find_weights(const struct snapshot *snapshot, const char *path)
{
    const char *weights;
    for (size_t i = 0; (weights = weights_path(snapshot, i)); i++)
        if (path_within(weights, path))
            return str_eq(weights, path) ? WEIGHTS_FILE : WEIGHTS_FOLDER;
    return NO_WEIGHTS;
}

bool model_view_has_weights_at(const struct snapshot *snapshot, const char *path)
{
    return find_weights(snapshot, path) != NO_WEIGHTS;
}

static struct view_inode inode_named(struct vfs *vfs, const char *name, uint64_t version)
{
    struct view_inode inode = view_inode_for(vfs, VIEW_MODEL_FILE, hash_string(name, 0), version);
    inode.name = name;
    return inode;
}

bool model_view_path(PATH_OUT(path), const char *folder, const char *name)
{
    return folder ? path_join(path, folder, name) : path_copy(path, name);
}

/* What a path is, going by the weights first, then the draft, then the disk. */
struct seen {
    enum { SEEN_NOTHING, SEEN_WEIGHTS, SEEN_FOLDER, SEEN_WRITTEN, SEEN_ON_DISK } kind;
    uint64_t number; /* of a written file */
};

static bool see(struct vfs *vfs, struct snapshot *snapshot, const char *path, struct seen *seen)
{
    enum weights_at weights = find_weights(snapshot, path);
    *seen = (struct seen){weights == WEIGHTS_FILE ? SEEN_WEIGHTS : SEEN_FOLDER};
    if (weights != NO_WEIGHTS)
        return true;
    workspace_lock_shared(vfs->ws);
    const struct node *node = companion_node(vfs->draft, path);
    if (node_is(node, FACE_FILE))
        *seen = (struct seen){SEEN_WRITTEN, node->number};
    else if (!node)
        seen->kind = companion_is_covered(vfs->draft, path) ? SEEN_NOTHING : SEEN_ON_DISK;
    workspace_unlock_shared(vfs->ws);
    struct companion found;
    if (seen->kind != SEEN_ON_DISK)
        return true;
    if (!companion_find(&snapshot->review.companions, path, &found))
        return false;
    if (found.fate != FATE_CARRIED)
        seen->kind = SEEN_NOTHING;
    else if (S_ISDIR(found.status.st_mode))
        seen->kind = SEEN_FOLDER;
    return true;
}

static struct view_inode subfolder_named(struct vfs *vfs, const char *path)
{
    struct view_inode inode = view_inode_for(vfs, VIEW_MODEL_FOLDER, hash_string(path, 0), 0);
    inode.name = path;
    vfs_set_size_and_time(&inode.attributes, 0, clock_now());
    return inode;
}

void model_view_retire_folder(struct vfs *vfs, const char *path)
{
    struct view_inode inode = subfolder_named(vfs, path);
    view_retire(vfs, &inode);
}

static bool add_name(struct listing *listing, const char *name, size_t length)
{
    const char *copy = arena_copy(&listing->arena, name, length);
    return copy && VEC_PUSH(&listing->names, copy);
}

/* Every name that may show in a folder, perhaps more than once. */
static bool gather_names(struct vfs *vfs, struct snapshot *snapshot, const char *folder,
                         struct listing *listing)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(&snapshot->review.companions, folder, &found) ||
        !companion_path(&snapshot->review.companions, folder, real))
        return false;
    if (found.fate == FATE_CARRIED && S_ISDIR(found.status.st_mode) && !io_list(real, listing))
        return false;
    const char *weights;
    for (size_t i = 0; (weights = weights_path(snapshot, i)); i++) {
        bool lies_below = !*folder || (path_within(weights, folder) && !str_eq(weights, folder));
        if (!*weights || !lies_below)
            continue;
        const char *name = weights + (*folder ? strlen(folder) + 1 : 0);
        if (!add_name(listing, name, strcspn(name, "/")))
            return false;
    }
    bool ok = true;
    uint64_t cookie = 0;
    workspace_lock_shared(vfs->ws);
    const struct node *written = companion_node(vfs->draft, folder), *node;
    while (ok && node_is(written, FACE_FOLDER) && (node = tree_next_child(written, &cookie)))
        ok = add_name(listing, node->name, strlen(node->name));
    workspace_unlock_shared(vfs->ws);
    return ok;
}

/* Only an output renames the weights, so no other mount needs a plan to find a written file. */
static bool shows_rewritten(struct vfs *vfs, const char *path)
{
    if (!str_eq(path_name(path), CONFIG_FILE))
        return false;
    workspace_lock_shared(vfs->ws);
    bool has_output = workspace_setup(vfs->ws).output;
    workspace_unlock_shared(vfs->ws);
    AUTO_SNAPSHOT struct snapshot *snapshot = has_output ? snapshot_take(vfs, NO_TEXT) : NULL;
    AUTO_BUF struct buf text = {0};
    return snapshot && review_preview_config(&snapshot->review, vfs->ws, path, &text) && text.data;
}

/* It depends on the name alone, so that a listing can resume while files are being removed. */
static uint64_t cookie_of(const char *name)
{
    return (hash_string(name, 0) >> 2) + 1;
}

static int compare_cookies(const void *a, const void *b)
{
    return compare_u64(cookie_of(*(const char *const *)a), cookie_of(*(const char *const *)b));
}

bool model_view_list(struct vfs *vfs, const char *folder, uint64_t cookie, vfs_lister *add,
                     void *context)
{
    AUTO_SNAPSHOT struct snapshot *snapshot = snapshot_take(vfs, NO_TEXT);
    CLEANUP(listing_free) struct listing listing = {0};
    if (!snapshot || !gather_names(vfs, snapshot, folder ? folder : "", &listing))
        return false;
    VEC_SORT(&listing.names, compare_cookies);
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct seen seen;
        if (cookie_of(*name) <= cookie)
            continue;
        cookie = cookie_of(*name);
        if (!model_view_path(path, folder, *name) || !see(vfs, snapshot, path, &seen))
            return false;
        struct view_inode inode =
            seen.kind == SEEN_FOLDER ? subfolder_named(vfs, path) : inode_named(vfs, path, 0);
        if (seen.kind == SEEN_WRITTEN && !shows_rewritten(vfs, path))
            inode.attributes.st_ino = seen.number;
        if (seen.kind != SEEN_NOTHING &&
            !add(context, *name, &(struct vfs_entry){.attributes = inode.attributes}, cookie))
            break;
    }
    return true;
}

static bool open_companion(const char *path, struct model_file *file)
{
    char on_disk[PATH_MAX];
    if (!companion_path(&file->snapshot->review.companions, path, on_disk))
        return false;
    file->on_disk = (struct expr *)source_file_open(on_disk);
    file->is_companion = true;
    return file->on_disk;
}

/* With problems there is no layout, and the file stays without contents. */
static void find_laid(const char *name, struct model_file *file)
{
    const struct layout *layout = &file->snapshot->review.layout;
    if (file->snapshot->review.plan.problems.count)
        return;
    VEC_EACH (laid, &layout->files) {
        if (layout_keeps(laid) && str_eq(laid->name, name)) {
            file->laid = laid->changed ? laid : NULL;
            file->on_disk = laid->changed ? NULL : expr_ref(laid->shard->bytes);
        }
    }
    VEC_EACH (index, &layout->indexes)
        if (str_eq(index->name, name))
            file->text = &index->text;
}

/* A file that has just been written is no view any more, so the kernel must look again. */
static bool resolve(struct vfs *vfs, const char *name, struct model_file *file)
{
    struct seen seen;
    if (!see(vfs, file->snapshot, name, &seen))
        return false;
    file->is_folder = seen.kind == SEEN_FOLDER;
    struct review *review = &file->snapshot->review;
    if (seen.kind == SEEN_WEIGHTS)
        find_laid(name, file);
    else if (!review_preview_config(review, vfs->ws, name, &file->rewritten))
        return false;
    if (seen.kind == SEEN_ON_DISK && !file->rewritten.data &&
        !companion_rewrite(&review->companions, name, &file->rewritten))
        return false;
    if (file->rewritten.data) {
        file->text = &file->rewritten;
        return true;
    }
    if (seen.kind == SEEN_ON_DISK)
        return open_companion(name, file);
    if (seen.kind == SEEN_WRITTEN)
        return FAIL_CODE(ESTALE);
    return seen.kind != SEEN_NOTHING || FAIL_CODE(ENOENT);
}

static struct view_inode inode_of(struct vfs *vfs, const char *name, const struct model_file *file)
{
    if (file->is_folder)
        return subfolder_named(vfs, name);
    uint64_t version = file->laid ? layout_version(file->laid) : file->snapshot->generation;
    uint64_t size = file->laid ? file->laid->size : file->text ? file->text->length : 0;
    int64_t mtime = file->snapshot->time;
    if (file->rewritten.data) {
        version = hash_string(file->rewritten.data, 0);
        workspace_lock_shared(vfs->ws);
        mtime = vfs->draft->edited_at;
        workspace_unlock_shared(vfs->ws);
    }
    /* An edit elsewhere leaves such a file, and the kernel's cache of it, as it is. */
    if (file->on_disk) {
        const struct stat *status = &expr_as_source_file(file->on_disk)->status;
        size = (uint64_t)status->st_size;
        mtime = time_from_spec(status->st_mtim);
        uint64_t identity[] = {status->st_dev, status->st_ino, size, (uint64_t)mtime};
        version = hash_bytes(identity, sizeof identity, 0);
    }
    struct view_inode inode =
        name ? inode_named(vfs, name, version) : view_inode_for(vfs, file->kind, 0, version);
    vfs_set_size_and_time(&inode.attributes, size, mtime);
    return inode;
}

static void close_file(struct view_file *base)
{
    struct model_file *file = (struct model_file *)base;
    for (size_t i = 0; i < file->pinned; i++)
        expr_unpin(file->laid->tensors[i].tensor->bytes);
    expr_unref(file->on_disk);
    buf_free(&file->rewritten);
    snapshot_unref(file->snapshot);
    free(file);
}

static bool read_file(void *context, void *data, size_t size, uint64_t offset)
{
    const struct model_file *file = context;
    if (file->laid)
        return layout_read(&file->snapshot->review.layout, file->laid, data, size, offset);
    if (!file->text)
        return expr_read(file->on_disk, data, size, offset);
    memcpy(data, file->text->data + offset, size);
    return true;
}

static bool locate_in_file(const struct view_file *base, uint64_t offset, uint64_t size,
                           struct span *span, struct expr **held)
{
    const struct model_file *file = (const struct model_file *)base;
    if (!file->laid)
        return expr_locate(file->on_disk, offset, size, span);
    *held = layout_hold_at(file->laid, offset);
    return layout_span(file->laid, offset, size, span);
}

/* A file or subfolder of .as/model, or without a name the text of that kind. */
static struct model_file *find_file(struct vfs *vfs, enum view_kind kind, const char *name)
{
    struct model_file *file = mem_zeroed(1, sizeof *file);
    if (!file)
        return NULL;
    file->file.close = close_file;
    file->kind = kind;
    enum snapshot_text text = kind == VIEW_SUMMARY ? TEXT_SUMMARY : TEXT_TENSOR_LIST;
    file->snapshot = snapshot_take(vfs, name ? NO_TEXT : text);
    if (file->snapshot && !name)
        file->text = &file->snapshot->texts[text];
    if (file->snapshot && (!name || resolve(vfs, name, file)))
        return file;
    close_file(&file->file);
    return NULL;
}

bool model_view_hand_out(struct vfs *vfs, enum view_kind kind, const char *path,
                         struct vfs_entry *entry)
{
    struct model_file *file = find_file(vfs, kind, path);
    if (!file)
        return false;
    struct view_inode inode = inode_of(vfs, path, file);
    close_file(&file->file);
    return view_hand_out(vfs, &inode, entry);
}

static bool look_up(struct vfs *vfs, const char *path, struct vfs_entry *entry)
{
    bool is_rewritten = shows_rewritten(vfs, path);
    workspace_lock_shared(vfs->ws);
    struct node *node = companion_node(vfs->draft, path);
    bool is_written = node_is(node, FACE_FILE) && !is_rewritten;
    bool found = is_written && raw_hand_out(vfs, node, entry);
    workspace_unlock_shared(vfs->ws);
    if (!is_written)
        return model_view_hand_out(vfs, VIEW_MODEL_FILE, path, entry);
    entry->volatile_name = true;
    return found;
}

bool model_view_lookup(struct vfs *vfs, const char *folder, const char *name,
                       struct vfs_entry *entry)
{
    char path[PATH_MAX];
    if (!model_view_path(path, folder, name))
        return false;
    if (look_up(vfs, path, entry))
        return true;
    /* Another writer may have taken the view over meanwhile, and the kernel may not try again. */
    return last_error()->code == ESTALE && look_up(vfs, path, entry);
}

/* The mount's own commit replaces the weights a moment before the mount shows the new ones. */
bool model_view_check_companion(struct vfs *vfs, struct snapshot *snapshot, const char *path)
{
    if (companion_check_version(&snapshot->review.companions, path, vfs->views.companions_stamp))
        return true;
    struct error cause = *last_error();
    if (!workspace_await_gate(vfs->ws))
        return false;
    workspace_leave_gate(vfs->ws);
    *last_error() = cause;
    return !snapshot_is_current(snapshot, vfs->ws) && FAIL_CODE(ESTALE);
}

static bool begin_reading(struct vfs *vfs, struct view_inode *inode, struct model_file *file)
{
    file->file.inode = inode;
    file->file.reader = (struct byte_reader){read_file, file, (uint64_t)inode->attributes.st_size};
    file->file.locate = file->text ? NULL : locate_in_file;
    if (inode_of(vfs, inode->name, file).key != inode->key)
        return FAIL_CODE(ESTALE);
    if (!file->laid && !file->text && !file->on_disk) {
        const struct problem *problem = file->snapshot->review.plan.problems.items;
        return FAIL(EINVAL, VIEWS_FOLDER "/model cannot be opened while there are problems: %s: %s",
                    problem->path, problem->message);
    }
    file->file.whole = expr_as_source_file(file->on_disk);
    if (file->on_disk && !source_file_check(file->file.whole))
        return false;
    bool is_companion = file->is_companion || file->rewritten.data;
    if (is_companion && !model_view_check_companion(vfs, file->snapshot, inode->name))
        return false;
    file->file.is_for_loaders = file->laid;
    /* Pinned bytes stay readable through a commit or a discard. */
    while (file->laid && file->pinned < file->laid->count)
        expr_pin(file->laid->tensors[file->pinned++].tensor->bytes);
    /* Staged files that went before they were pinned cannot be read any more. */
    if (file->laid && !snapshot_is_current(file->snapshot, vfs->ws))
        return FAIL_CODE(ESTALE);
    return true;
}

struct view_file *model_view_open(struct vfs *vfs, struct view_inode *inode)
{
    struct model_file *file = find_file(vfs, inode->kind, inode->name);
    if (!file)
        return NULL;
    if (begin_reading(vfs, inode, file))
        return &file->file;
    close_file(&file->file);
    return NULL;
}
