#include <search.h>

#include "base/hash.h"
#include "vfs/views.h"

/* Above every node's number. */
#define VIEW_NUMBER_BIT ((uint64_t)1 << 62)

static void free_inode(void *pointer)
{
    struct view_inode *inode = pointer;
    if (inode->node)
        node_unref(inode->node, 1);
    buf_free(&inode->rendered);
    free((char *)inode->name);
    free(inode);
}

void views_free(struct views *views)
{
    tdestroy(views->registry, free_inode);
}

struct view_inode view_inode_for(const struct vfs *vfs, enum view_kind kind, uint64_t identity,
                                 uint64_t version)
{
    bool is_folder = kind == VIEW_TOP || kind == VIEW_FOLDER || kind == VIEW_MODEL_FOLDER ||
                     kind == VIEW_GGUF_FOLDER;
    mode_t mode = is_folder ? S_IFDIR | 0755 : kind == VIEW_TIE ? S_IFLNK | 0777 : S_IFREG | 0644;
    uint64_t number = hash_bytes(&identity, sizeof identity, kind);
    return (struct view_inode){
        .key = hash_bytes(&version, sizeof version, number ^ vfs->draft->tree.seed),
        .version = version,
        .kind = kind,
        .attributes = vfs_attributes(vfs, number >> 2 | VIEW_NUMBER_BIT, mode),
    };
}

void view_describe(const struct view_inode *inode, struct vfs_entry *entry)
{
    bool fixed = inode->kind == VIEW_TOP || inode->kind == VIEW_GGUF_FOLDER ||
                 (inode->kind == VIEW_MODEL_FOLDER && !inode->name) ||
                 (inode->kind == VIEW_FOLDER && !*inode->node->first_name);
    *entry = (struct vfs_entry){(uintptr_t)inode | VIEW_ID_BIT, inode->attributes,
                                .volatile_name = !fixed};
}

static int compare_keys(const void *a, const void *b)
{
    return compare_u64(((const struct view_inode *)a)->key, ((const struct view_inode *)b)->key);
}

static struct view_inode *add_inode(struct views *views, const struct view_inode *wanted)
{
    struct view_inode *inode = mem_alloc(sizeof *inode);
    if (!inode)
        return NULL;
    *inode = *wanted;
    inode->render_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (inode->node)
        node_ref(inode->node);
    inode->name = wanted->name ? mem_strdup(wanted->name) : NULL;
    bool has_its_name = inode->name || !wanted->name;
    if (has_its_name && tsearch(inode, &views->registry, compare_keys))
        return inode;
    if (has_its_name)
        (void)FAIL_CODE(ENOMEM);
    free_inode(inode);
    return NULL;
}

bool view_hand_out(struct vfs *vfs, const struct view_inode *wanted, struct vfs_entry *entry)
{
    struct views *views = &vfs->views;
    pthread_mutex_lock(&views->registry_lock);
    struct view_inode **found = tfind(wanted, &views->registry, compare_keys);
    struct view_inode *inode = found ? *found : add_inode(views, wanted);
    if (inode) {
        inode->references++;
        view_describe(inode, entry);
    }
    pthread_mutex_unlock(&views->registry_lock);
    return inode;
}

void view_retire(struct vfs *vfs, const struct view_inode *wanted)
{
    struct views *views = &vfs->views;
    pthread_mutex_lock(&views->registry_lock);
    struct view_inode **found = tfind(wanted, &views->registry, compare_keys);
    if (found) {
        struct view_inode *inode = *found;
        tdelete(inode, &views->registry, compare_keys);
        inode->key = random_u64();
        /* The registry only has to free it now, and the kernel's last word does that too. */
        tsearch(inode, &views->registry, compare_keys);
    }
    pthread_mutex_unlock(&views->registry_lock);
}

void view_ref(struct vfs *vfs, struct view_inode *inode)
{
    pthread_mutex_lock(&vfs->views.registry_lock);
    inode->references++;
    pthread_mutex_unlock(&vfs->views.registry_lock);
}

void view_unref(struct vfs *vfs, struct view_inode *inode, uint64_t count)
{
    pthread_mutex_lock(&vfs->views.registry_lock);
    inode->references -= count;
    bool unused = !inode->references;
    if (unused)
        tdelete(inode, &vfs->views.registry, compare_keys);
    pthread_mutex_unlock(&vfs->views.registry_lock);
    if (unused)
        free_inode(inode);
}
