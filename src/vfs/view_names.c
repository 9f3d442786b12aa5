/* Looking up and listing the names below .as, but for those of the whole model. */

#include "base/clock.h"
#include "base/hash.h"
#include "base/report.h"
#include "draft/roles.h"
#include "vfs/capture.h"
#include "vfs/raw.h"
#include "vfs/view_part.h"
#include "vfs/views.h"

#define WHITEOUT_TIME SECOND
/* In a listing, the files that have been written come after the tensors. */
#define WRITTEN_COOKIES ((uint64_t)1 << 56)

/* What .as holds. */
static const struct top_name {
    const char *name;
    enum view_kind kind;
    const struct view_format *format;
} top_names[] = {
    {"npy", VIEW_FOLDER, &npy_view},     {"txt", VIEW_FOLDER, &txt_view},
    {"stats", VIEW_FOLDER, &stats_view}, {"png", VIEW_FOLDER, &png_view},
    {"bin", VIEW_FOLDER, &bin_view},     {"model", VIEW_MODEL_FOLDER},
    {"tensors.jsonl", VIEW_TENSOR_LIST}, {"summary.txt", VIEW_SUMMARY},
    {"gguf", VIEW_GGUF_FOLDER},          {"hist", VIEW_FOLDER, &hist_view},
    {"report.html", VIEW_REPORT},
};

/* `selector` is NULL but for a part of a tensor. */
static struct view_inode mirror_of(struct vfs *vfs, enum view_kind kind,
                                   const struct view_format *format, struct node *node,
                                   const char *selector, uint64_t version)
{
    uint64_t identity = hash_string(format->suffix, hash_string(format->folder, node->number));
    struct view_inode inode =
        view_inode_for(vfs, kind, selector ? hash_string(selector, identity) : identity, version);
    inode.format = format;
    inode.node = node;
    inode.name = selector;
    vfs_set_size_and_time(&inode.attributes, 0, node->face.mtime);
    return inode;
}

static bool tie_text(const struct draft *draft, const struct view_format *format, struct node *link,
                     PATH_OUT(target))
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const struct node *data = link->parent ? tensor_behind(draft, link) : NULL;
    if (!data)
        return FAIL_CODE(ENOENT);
    const char *from = node_path(link, &arena), *to = node_path(data, &arena);
    if (!from || !to)
        return false;
    buf_relative_path(&text, from, to);
    return buf_ok(&text) && view_file_name(format, text.data, target);
}

bool views_read_link(struct vfs *vfs, struct view_inode *link, PATH_OUT(target))
{
    return tie_text(vfs->draft, link->format, link->node, target);
}

/* What a node of the model looks like in a view. A tensor's size is found without the lock. */
struct mirrored {
    struct view_inode inode; /* its node has a reference */
    struct capture tensor;
};

static void mirrored_free(struct mirrored *mirrored)
{
    capture_free(&mirrored->tensor);
    if (mirrored->inode.node)
        node_unref(mirrored->inode.node, 1);
}
#define AUTO_MIRRORED CLEANUP(mirrored_free)

/* Fails with ENOENT if the node does not show there. A part of a tie is a file, and no symlink. */
static bool mirror_node(struct mirrored *mirrored, struct vfs *vfs,
                        const struct view_format *format, struct node *node, const char *selector)
{
    assert(thread_has_lock());
    const struct draft *draft = vfs->draft;
    const struct node *data = tensor_behind(draft, node);
    char target[PATH_MAX];
    if (node_is(node, FACE_FOLDER) && folder_holds_tensors(draft, node)) {
        mirrored->inode = mirror_of(vfs, VIEW_FOLDER, format, node, NULL, 0);
    } else if (!data || node_role(draft, node) != ROLE_DATA) {
        return FAIL_CODE(ENOENT);
    } else if (node != data && !selector) {
        if (!tie_text(draft, format, node, target))
            return false;
        mirrored->inode = mirror_of(vfs, VIEW_TIE, format, node, NULL, hash_string(target, 0));
        vfs_set_size_and_time(&mirrored->inode.attributes, strlen(target), node->face.mtime);
    } else {
        if (!capture_take(&mirrored->tensor, draft, data))
            return false;
        mirrored->inode =
            mirror_of(vfs, VIEW_TENSOR, format, node, selector, mirrored->tensor.version);
    }
    node_ref(node);
    return true;
}

static bool measure(struct mirrored *mirrored, struct vfs *vfs)
{
    struct capture *tensor = &mirrored->tensor;
    struct slice slice;
    uint64_t size;
    if (mirrored->inode.kind != VIEW_TENSOR)
        return true;
    if (!capture_read(tensor))
        return false;
    if (!capture_select(tensor, mirrored->inode.format, mirrored->inode.name, &slice)) {
        /* The log gets the cause. Creating the file is refused, so no tensor gets such a name. */
        if (last_error()->code == EINVAL)
            last_error()->code = ENOENT;
        return false;
    }
    if (!mirrored->inode.format->size(&slice.part, &size))
        return FAIL_IN("%s", path_name(tensor->slot.path));
    vfs_set_size_and_time(&mirrored->inode.attributes, size, tensor->mtime);
    return true;
}

static uint64_t whiteout_key(const struct view_inode *folder, const char *name)
{
    return hash_string(name, folder->key + (uint64_t)work_caller());
}

static struct whiteout *find_whiteout(struct views *views, uint64_t key)
{
    for (size_t i = 0; i < COUNT_OF(views->whiteouts); i++)
        if (views->whiteouts[i].key == key && clock_steady() < views->whiteouts[i].until)
            return &views->whiteouts[i];
    return NULL;
}

void view_hide(struct vfs *vfs, const struct view_inode *folder, const char *name, bool hidden)
{
    struct views *views = &vfs->views;
    uint64_t key = whiteout_key(folder, name);
    pthread_mutex_lock(&views->registry_lock);
    struct whiteout *whiteout = find_whiteout(views, key);
    if (!whiteout && hidden)
        whiteout = &views->whiteouts[views->next_whiteout++ % COUNT_OF(views->whiteouts)];
    if (whiteout)
        *whiteout = (struct whiteout){key, hidden ? clock_steady() + WHITEOUT_TIME : 0};
    pthread_mutex_unlock(&views->registry_lock);
}

static bool is_hidden(struct vfs *vfs, const struct view_inode *folder, const char *name)
{
    pthread_mutex_lock(&vfs->views.registry_lock);
    bool hidden = find_whiteout(&vfs->views, whiteout_key(folder, name));
    pthread_mutex_unlock(&vfs->views.registry_lock);
    return hidden;
}

static bool mirror_named(struct mirrored *mirrored, struct vfs *vfs,
                         const struct view_inode *folder, const char *name, PATH_OUT(selector))
{
    assert(thread_has_lock());
    const struct draft *draft = vfs->draft;
    struct view_place place = place_in(folder, name);
    struct node *node = tree_child(&draft->tree, folder->node, name);
    if (node_is(node, FACE_FOLDER))
        return mirror_node(mirrored, vfs, folder->format, node, NULL);
    if (is_hidden(vfs, folder, name))
        return FAIL_CODE(ENOENT);
    node = place_part(draft, place, selector);
    if (node)
        return mirror_node(mirrored, vfs, place.format, node, selector);
    return mirror_node(mirrored, vfs, place.format, place_tensor(draft, place), NULL);
}

static bool lookup_in_format(struct vfs *vfs, const struct view_inode *folder, const char *name,
                             struct vfs_entry *entry)
{
    AUTO_MIRRORED struct mirrored mirrored = {0};
    char selector[PATH_MAX];
    workspace_lock_shared(vfs->ws);
    struct node *input = place_input(vfs->draft, place_in(folder, name));
    bool found = input ? raw_hand_out(vfs, input, entry)
                       : mirror_named(&mirrored, vfs, folder, name, selector);
    workspace_unlock_shared(vfs->ws);
    if (input) {
        entry->volatile_name = true;
        return found;
    }
    if (found && measure(&mirrored, vfs))
        return view_hand_out(vfs, &mirrored.inode, entry);
    /* A tensor with a problem has no view, and writing one is a way to mend it. */
    if (last_error()->code == EINVAL)
        return FAIL_CODE(ENOENT);
    return false;
}

/* .as, or a name in it. `format` is NULL but for the folder of one. */
static struct view_inode top_inode(struct vfs *vfs, enum view_kind kind,
                                   const struct view_format *format)
{
    workspace_lock_shared(vfs->ws);
    struct node *root = vfs->draft->tree.root;
    struct view_inode inode =
        format ? mirror_of(vfs, kind, format, root, NULL, 0) : view_inode_for(vfs, kind, 0, 0);
    vfs_set_size_and_time(&inode.attributes, 0, root->face.mtime);
    workspace_unlock_shared(vfs->ws);
    return inode;
}

static bool hand_out_top(struct vfs *vfs, enum view_kind kind, const struct view_format *format,
                         struct vfs_entry *entry)
{
    if (kind == VIEW_TENSOR_LIST || kind == VIEW_SUMMARY)
        return model_view_hand_out(vfs, kind, NULL, entry);
    if (kind == VIEW_REPORT)
        return report_view_lookup(vfs, entry);
    struct view_inode inode = top_inode(vfs, kind, format);
    return view_hand_out(vfs, &inode, entry);
}

bool views_lookup_top(struct vfs *vfs, struct vfs_entry *entry)
{
    return hand_out_top(vfs, VIEW_TOP, NULL, entry);
}

bool views_lookup(struct vfs *vfs, struct view_inode *folder, const char *name,
                  struct vfs_entry *entry)
{
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_lookup(vfs, folder->name, name, entry);
    if (folder->kind == VIEW_GGUF_FOLDER)
        return gguf_view_lookup(vfs, name, entry);
    if (folder->kind != VIEW_TOP)
        return lookup_in_format(vfs, folder, name, entry);
    for (size_t i = 0; i < COUNT_OF(top_names); i++)
        if (str_eq(name, top_names[i].name))
            return hand_out_top(vfs, top_names[i].kind, top_names[i].format, entry);
    return FAIL_CODE(ENOENT);
}

static void list_top(struct vfs *vfs, uint64_t cookie, vfs_lister *add, void *context)
{
    for (; cookie < COUNT_OF(top_names); cookie++) {
        const struct top_name *top = &top_names[cookie];
        struct vfs_entry entry = {.attributes = top_inode(vfs, top->kind, top->format).attributes};
        if (!add(context, top->name, &entry, cookie + 1))
            break;
    }
}

/* Fails with ENOENT also for a view that an input hides. */
static bool mirror_listed(struct mirrored *mirrored, struct vfs *vfs,
                          const struct view_inode *folder, struct node *node, PATH_OUT(name))
{
    assert(thread_has_lock());
    const struct draft *draft = vfs->draft;
    const struct view_format *format = folder->format;
    /* A NAME.json stands for the second file of its tensor. */
    if (format->companion && node_role(draft, node) == ROLE_SPEC) {
        format = format->companion;
        node = tree_sibling(&draft->tree, node, DATA_SUFFIX);
    }
    if (!mirror_node(mirrored, vfs, format, node, NULL))
        return false;
    if (node->face.kind == FACE_FOLDER)
        return path_copy(name, node->name);
    if (!view_file_name(format, node->name, name))
        return false;
    return !place_input(vfs->draft, place_in(folder, name)) || FAIL_CODE(ENOENT);
}

static bool list_views(struct vfs *vfs, const struct view_inode *folder, uint64_t cookie,
                       vfs_lister *add, void *context, bool *is_full)
{
    while (!*is_full) {
        AUTO_MIRRORED struct mirrored mirrored = {0};
        char name[PATH_MAX];
        workspace_lock_shared(vfs->ws);
        struct node *node = tree_next_child(folder->node, &cookie);
        bool shows = node && mirror_listed(&mirrored, vfs, folder, node, name);
        workspace_unlock_shared(vfs->ws);
        if (!node)
            break;
        if (shows && measure(&mirrored, vfs))
            *is_full = !add(context, name,
                            &(struct vfs_entry){.attributes = mirrored.inode.attributes}, cookie);
        else if (last_error()->code == ENOMEM)
            return false;
    }
    return true;
}

static void list_inputs(struct vfs *vfs, const struct view_inode *folder, uint64_t cookie,
                        vfs_lister *add, void *context)
{
    const struct draft *draft = vfs->draft;
    workspace_lock_shared(vfs->ws);
    const struct node *written = place_input_folder(draft, place_in(folder, ""));
    for (struct node *node; written && (node = tree_next_child(written, &cookie));) {
        struct vfs_entry entry = {.attributes = vfs_attributes(vfs, node->number, S_IFREG)};
        if (place_input(draft, place_in(folder, node->name)) &&
            !add(context, node->name, &entry, cookie + WRITTEN_COOKIES))
            break;
    }
    workspace_unlock_shared(vfs->ws);
}

/* No entry has an id: a view's name is looked up afresh at each use anyway. */
bool views_list(struct vfs *vfs, struct view_inode *folder, uint64_t cookie, vfs_lister *add,
                void *context)
{
    bool is_full = false;
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_list(vfs, folder->name, cookie, add, context);
    if (folder->kind == VIEW_GGUF_FOLDER)
        return gguf_view_list(vfs, cookie, add, context);
    if (folder->kind == VIEW_TOP) {
        list_top(vfs, cookie, add, context);
        return true;
    }
    if (cookie < WRITTEN_COOKIES && !list_views(vfs, folder, cookie, add, context, &is_full))
        return false;
    if (!is_full)
        list_inputs(vfs, folder, cookie < WRITTEN_COOKIES ? 0 : cookie - WRITTEN_COOKIES, add,
                    context);
    return true;
}
