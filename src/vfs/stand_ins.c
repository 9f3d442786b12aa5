#include "vfs/stand_ins.h"

#include "base/report.h"

/* A thread that never comes back leaves its entry, so the oldest give way. */
enum { STAND_INS_MAX = 1024 };

static void let_go_of_place(struct vfs *vfs, struct stand_in *stand_in)
{
    if (stand_in->node) {
        node_unref(stand_in->node, 1);
        view_unref(vfs, stand_in->folder, 1);
    }
    stand_in->node = NULL;
    stand_in->folder = NULL;
    stand_in->attributes = (struct stat){0};
}

static void remove_at(struct vfs *vfs, size_t position)
{
    struct stand_in **items = vfs->stand_ins.items;
    let_go_of_place(vfs, items[position]);
    free(items[position]);
    memmove(items + position, items + position + 1,
            (--vfs->stand_ins.count - position) * sizeof(struct stand_in *));
}

static bool is_callers(const struct stand_in *stand_in, const char *name)
{
    return stand_in->thread == work_caller() && str_eq(stand_in->name, name);
}

void stand_in_expect(struct vfs *vfs, const char *name)
{
    if (stand_in_expected(vfs, name))
        return;
    if (vfs->stand_ins.count == STAND_INS_MAX)
        remove_at(vfs, 0);
    size_t size = strlen(name) + 1;
    struct stand_in *stand_in = mem_zeroed(1, sizeof *stand_in + size);
    if (!stand_in || !VEC_PUSH(&vfs->stand_ins, stand_in)) {
        free(stand_in);
        return;
    }
    stand_in->thread = work_caller();
    memcpy(stand_in->name, name, size);
}

void stand_in_dismiss(struct vfs *vfs, const char *name)
{
    for (size_t i = vfs->stand_ins.count; i--;)
        if (is_callers(vfs->stand_ins.items[i], name))
            remove_at(vfs, i);
}

void stand_ins_dismiss_node(struct vfs *vfs, const struct node *node)
{
    VEC_EACH (stand_in, &vfs->stand_ins)
        if ((*stand_in)->node == node)
            let_go_of_place(vfs, *stand_in);
}

void stand_ins_free(struct vfs *vfs)
{
    while (vfs->stand_ins.count)
        remove_at(vfs, vfs->stand_ins.count - 1);
    free(vfs->stand_ins.items);
    vfs->stand_ins.items = NULL;
}

static const struct stand_in *find_at(const struct vfs *vfs, const struct view_inode *folder,
                                      const char *name)
{
    VEC_EACH (stand_in, &vfs->stand_ins)
        if ((*stand_in)->folder == folder && str_eq((*stand_in)->name, name))
            return *stand_in;
    return NULL;
}

bool stand_in_place(struct vfs *vfs, struct stand_in *stand_in, struct view_inode *folder)
{
    if (stand_in->folder == folder)
        return true;
    let_go_of_place(vfs, stand_in);
    const struct stand_in *other = find_at(vfs, folder, stand_in->name);
    stand_in->node =
        other ? node_ref(other->node) : tree_make_spare(&vfs->draft->tree, stand_in->name);
    if (!stand_in->node)
        return false;
    view_ref(vfs, folder);
    stand_in->folder = folder;
    return true;
}

struct stand_in *stand_in_expected(const struct vfs *vfs, const char *name)
{
    VEC_EACH (stand_in, &vfs->stand_ins)
        if (is_callers(*stand_in, name))
            return *stand_in;
    return NULL;
}

const struct stand_in *stand_in_of(const struct vfs *vfs, const struct node *node)
{
    VEC_EACH (stand_in, &vfs->stand_ins)
        if ((*stand_in)->node == node && (*stand_in)->attributes.st_mode)
            return *stand_in;
    return NULL;
}

bool stand_in_describe(const struct vfs *vfs, const struct node *node, struct vfs_entry *entry)
{
    const struct stand_in *stand_in = node->parent ? NULL : stand_in_of(vfs, node);
    if (stand_in)
        *entry = (struct vfs_entry){vfs_id_of(vfs, node), stand_in->attributes, true, true};
    return stand_in;
}
