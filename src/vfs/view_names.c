#include "base/clock.h"
#include "base/hash.h"
#include "model/describe.h"
#include "vfs/raw.h"
#include "vfs/views.h"

#define TENSOR_LIST "tensors.jsonl"
#define MODEL_FOLDER "model"
#define WHITEOUT_TIME SECOND
/* In a listing, the files that have been written come after the tensors. */
#define WRITTEN_COOKIES ((uint64_t)1 << 56)

static const struct view_format *const formats[] = {&npy_view, &txt_view, &stats_view, &png_view};

const struct view_format *view_format_named(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (str_eq(folder, formats[i]->folder))
            return formats[i];
    return NULL;
}

static struct view_inode fixed_folder(struct vfs *vfs, enum view_kind kind)
{
    struct view_inode inode = view_inode_for(vfs, kind, 0, 0, S_IFDIR | 0755);
    vfs_set_size_and_time(&inode.attributes, 0, vfs->ws->tree.root->mtime);
    return inode;
}

static struct view_inode mirror_of(struct vfs *vfs, enum view_kind kind,
                                   const struct view_format *format, struct node *node,
                                   uint64_t version, mode_t mode, uint64_t size)
{
    struct view_inode inode =
        view_inode_for(vfs, kind, hash_string(format->folder, node->number), version, mode);
    inode.format = format;
    inode.node = node;
    vfs_set_size_and_time(&inode.attributes, size, node->mtime);
    return inode;
}

bool view_of_tensor(struct vfs *vfs, const struct view_format *format, struct node *data,
                    struct view_inode *inode, const struct spec **spec, struct arena *arena)
{
    struct description found;
    uint64_t size;
    if (node_role(vfs->ws, data) != ROLE_DATA)
        return FAIL_CODE(ESTALE);
    if (!describe_tensor(vfs->ws, data, &found, arena))
        return FAIL_IN("%s", found.culprit->name);
    if (!format->size(found.spec, &size))
        return FAIL_IN("%s", data->name);
    *spec = found.spec;
    uint64_t version = hash_bytes(found.spec->shape, found.spec->rank * sizeof(uint64_t),
                                  hash_string(found.spec->dtype->name, data->changes));
    *inode = mirror_of(vfs, VIEW_TENSOR, format, data, version, S_IFREG | 0644, size);
    /* Tools that go by size and time must see a change of dtype or shape too. */
    const struct node *file = node_sibling(vfs->ws, data, SPEC_SUFFIX);
    if (file && file->mtime > data->mtime)
        vfs_set_size_and_time(&inode->attributes, size, file->mtime);
    return true;
}

static bool tie_text(struct vfs *vfs, const struct view_format *format, struct node *link,
                     PATH_OUT(target))
{
    AUTO_BUF struct buf text = {0};
    const struct node *data = link->parent ? tree_follow(&vfs->ws->tree, link) : NULL;
    if (!data || node_role(vfs->ws, data) != ROLE_DATA)
        return FAIL_CODE(ENOENT);
    buf_link_target(&text, link->parent, data);
    return buf_ok(&text) && path_format(target, "%.*s%s", (int)(text.length - strlen(DATA_SUFFIX)),
                                        text.data, format->suffix);
}

bool views_read_link(struct vfs *vfs, struct view_inode *link, PATH_OUT(target))
{
    return tie_text(vfs, link->format, link->node, target);
}

/* What a node of the model looks like in a view. ENOENT if it does not show there. */
static bool view_of_node(struct vfs *vfs, const struct view_format *format, struct node *node,
                         struct view_inode *inode)
{
    AUTO_ARENA struct arena arena = {0};
    const struct spec *spec;
    char target[PATH_MAX];
    if (node && node->kind == NODE_FOLDER && vfs->ws->options.tree && node->name[0] != '.') {
        *inode = mirror_of(vfs, VIEW_FOLDER, format, node, 0, S_IFDIR | 0755, 0);
        return true;
    }
    if (!node || node_role(vfs->ws, node) != ROLE_DATA)
        return FAIL_CODE(ENOENT);
    if (node->kind == NODE_FILE)
        return view_of_tensor(vfs, format, node, inode, &spec, &arena);
    if (!tie_text(vfs, format, node, target))
        return false;
    *inode = mirror_of(vfs, VIEW_TIE, format, node, hash_string(target, 0), S_IFLNK | 0777,
                       strlen(target));
    return true;
}

bool view_data_name(const struct view_format *format, const char *name, PATH_OUT(data))
{
    if (name[0] == '.' || !ends_with(name, format->suffix))
        return FAIL_CODE(ENOENT);
    return path_format(data, "%.*s" DATA_SUFFIX, (int)(strlen(name) - strlen(format->suffix)),
                       name);
}

static struct node *written_folder(struct vfs *vfs, const struct view_format *format,
                                   const struct node *folder)
{
    const struct tree *tree = &vfs->ws->tree;
    struct node *above = folder->parent         ? written_folder(vfs, format, folder->parent)
                         : folder == tree->root ? tree_child(tree, folder, VIEWS_FOLDER)
                                                : NULL;
    struct node *node =
        above ? tree_child(tree, above, folder->parent ? folder->name : format->folder) : NULL;
    return node && node->kind == NODE_FOLDER ? node : NULL;
}

uint64_t view_version(struct vfs *vfs, const struct view_format *format, struct node *folder,
                      const char *data_name)
{
    AUTO_ARENA struct arena arena = {0};
    struct node *data = tree_follow(&vfs->ws->tree, tree_child(&vfs->ws->tree, folder, data_name));
    struct view_inode inode;
    const struct spec *spec;
    return data && view_of_tensor(vfs, format, data, &inode, &spec, &arena) ? inode.key : 0;
}

struct node *view_find_input(struct vfs *vfs, const struct view_inode *folder, const char *name)
{
    const struct node *written = written_folder(vfs, folder->format, folder->node);
    struct node *node = written ? tree_child(&vfs->ws->tree, written, name) : NULL;
    char data[PATH_MAX];
    if (!node || node->kind != NODE_FILE)
        return NULL;
    if (!content_is_spent(node->content))
        return node;
    /* While it is in use, others must join it there, unless the tensor has moved on. */
    bool in_use = content_is_open(node->content) ||
                  (node->content->is_copy_of_view && !node->content->closing);
    return in_use && view_data_name(folder->format, name, data) && node->content->basis &&
                   node->content->basis == view_version(vfs, folder->format, folder->node, data)
               ? node
               : NULL;
}

static uint64_t whiteout_key(const struct view_inode *folder, const char *name)
{
    return hash_string(name, folder->key + (uint64_t)vfs_caller);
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
    struct views *views = vfs->views;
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
    pthread_mutex_lock(&vfs->views->registry_lock);
    bool hidden = find_whiteout(vfs->views, whiteout_key(folder, name));
    pthread_mutex_unlock(&vfs->views->registry_lock);
    return hidden;
}

static bool lookup_in_format(struct vfs *vfs, const struct view_inode *folder, const char *name,
                             struct vfs_entry *entry)
{
    const struct tree *tree = &vfs->ws->tree;
    struct view_inode inode;
    char data[PATH_MAX];
    struct node *node = view_find_input(vfs, folder, name);
    if (node)
        return raw_hand_out(vfs, node, entry) && (entry->volatile_name = true);
    node = tree_child(tree, folder->node, name);
    if (!node || node->kind != NODE_FOLDER) {
        if (!view_data_name(folder->format, name, data))
            return false;
        node = is_hidden(vfs, folder, name) ? NULL : tree_child(tree, folder->node, data);
        node = node && node->kind != NODE_FOLDER ? node : NULL;
    }
    if (view_of_node(vfs, folder->format, node, &inode))
        return view_hand_out(vfs, &inode, entry);
    /* A tensor with a problem has no view, and writing one is a way to mend it. */
    return last_error()->code == EINVAL && FAIL_CODE(ENOENT);
}

/* Needs the lock. ENOENT for tensors.jsonl, which takes more than that. */
static bool top_entry(struct vfs *vfs, const char *name, struct view_inode *inode)
{
    const struct view_format *format = view_format_named(name);
    if (format)
        *inode = mirror_of(vfs, VIEW_FOLDER, format, vfs->ws->tree.root, 0, S_IFDIR | 0755, 0);
    else if (str_eq(name, MODEL_FOLDER))
        *inode = fixed_folder(vfs, VIEW_MODEL_FOLDER);
    else
        return FAIL_CODE(ENOENT);
    return true;
}

bool views_lookup_top(struct vfs *vfs, struct vfs_entry *entry)
{
    workspace_lock_shared(vfs->ws);
    struct view_inode inode = fixed_folder(vfs, VIEW_TOP);
    workspace_unlock(vfs->ws);
    return view_hand_out(vfs, &inode, entry);
}

bool views_lookup(struct vfs *vfs, struct view_inode *folder, const char *name,
                  struct vfs_entry *entry)
{
    struct view_inode inode;
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_lookup(vfs, folder->name, name, entry);
    if (folder->kind == VIEW_TOP && str_eq(name, TENSOR_LIST))
        return model_view_lookup_list(vfs, entry);
    workspace_lock_shared(vfs->ws);
    bool ok = folder->kind == VIEW_TOP
                  ? top_entry(vfs, name, &inode) && view_hand_out(vfs, &inode, entry)
                  : lookup_in_format(vfs, folder, name, entry);
    workspace_unlock(vfs->ws);
    return ok;
}

static bool list_top(struct vfs *vfs, uint64_t cookie, vfs_lister *add, void *context)
{
    for (; cookie < COUNT_OF(formats) + 2; cookie++) {
        const char *name = cookie < COUNT_OF(formats)    ? formats[cookie]->folder
                           : cookie == COUNT_OF(formats) ? MODEL_FOLDER
                                                         : TENSOR_LIST;
        struct view_inode inode;
        if (!top_entry(vfs, name, &inode))
            inode = view_inode_for(vfs, VIEW_TENSOR_LIST, 0, 0, S_IFREG);
        if (!add(context, name, &(struct vfs_entry){.attributes = inode.attributes}, cookie + 1))
            break;
    }
    return true;
}

static bool list_format(struct vfs *vfs, const struct view_inode *folder, uint64_t cookie,
                        vfs_lister *add, void *context)
{
    struct view_inode inode;
    struct vfs_entry entry = {0};
    char name[PATH_MAX];
    for (struct node *node;
         cookie < WRITTEN_COOKIES && (node = tree_next_child(folder->node, &cookie));) {
        if (!view_of_node(vfs, folder->format, node, &inode)) {
            if (last_error()->code == ENOMEM)
                return false;
            continue;
        }
        if (!(node->kind == NODE_FOLDER
                  ? path_copy(name, node->name)
                  : path_format(name, "%.*s%s", stem_of(node), node->name, folder->format->suffix)))
            return false;
        entry.attributes = inode.attributes;
        if (!view_find_input(vfs, folder, name) && !add(context, name, &entry, cookie))
            return true;
    }
    const struct node *written = written_folder(vfs, folder->format, folder->node);
    cookie = cookie < WRITTEN_COOKIES ? 0 : cookie - WRITTEN_COOKIES;
    for (struct node *node; written && (node = tree_next_child(written, &cookie));) {
        entry.attributes = vfs_attributes(vfs, node->number, S_IFREG);
        if (view_find_input(vfs, folder, node->name) &&
            !add(context, node->name, &entry, cookie + WRITTEN_COOKIES))
            break;
    }
    return true;
}

/* No entry has an id: a view's name is looked up afresh at each use anyway. */
bool views_list(struct vfs *vfs, struct view_inode *folder, uint64_t cookie, vfs_lister *add,
                void *context)
{
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_list(vfs, folder->name, cookie, add, context);
    workspace_lock_shared(vfs->ws);
    bool ok = folder->kind == VIEW_TOP ? list_top(vfs, cookie, add, context)
                                       : list_format(vfs, folder, cookie, add, context);
    workspace_unlock(vfs->ws);
    return ok;
}
