/* .as/gguf: the staged model as llama.cpp loads it, in each type. */
#include <stdio.h>

#include "arch/config.h"
#include "draft/names.h"
#include "format/gguf/gguf.h"
#include "vfs/gguf_version.h"

struct gguf_file {
    struct view_file file;
    struct snapshot *snapshot;
    struct gguf_version *version;
    struct gguf_typed *typed;
    size_t pinned; /* how many of its tensors are */
};

struct file_name {
    char text[32];
};

static struct file_name name_of(size_t type)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s" GGUF_SUFFIX, gguf_types[type].name);
    return name;
}

static size_t type_named(const char *name)
{
    size_t type = 0;
    while (type < GGUF_TYPES && !str_eq(name, name_of(type).text))
        type++;
    return type;
}

static struct view_inode inode_of(struct vfs *vfs, size_t type, const struct gguf_version *version)
{
    struct view_inode inode = view_inode_for(vfs, VIEW_GGUF_FILE, type, version->number);
    inode.attributes.st_mode &= ~(mode_t)(S_IWUSR | S_IWGRP | S_IWOTH);
    return inode;
}

/* A model that cannot be converted lists none, so that .as can still be copied. */
bool gguf_view_list(struct vfs *vfs, uint64_t cookie, vfs_lister *add, void *context)
{
    AUTO_SNAPSHOT struct snapshot *snapshot = snapshot_take(vfs, NO_TEXT);
    AUTO_GGUF_VERSION struct gguf_version *version =
        snapshot ? gguf_version_take(vfs, snapshot) : NULL;
    for (; version && !version->refusal && cookie < GGUF_TYPES; cookie++) {
        struct vfs_entry entry = {.attributes = inode_of(vfs, cookie, version).attributes};
        if (!add(context, name_of(cookie).text, &entry, cookie + 1))
            break;
    }
    return version;
}

/* It is found even so, and empty, since only opening it can be refused with a cause. */
bool gguf_view_lookup(struct vfs *vfs, const char *name, struct vfs_entry *entry)
{
    size_t type = type_named(name);
    if (type == GGUF_TYPES)
        return FAIL_CODE(ENOENT);
    AUTO_SNAPSHOT struct snapshot *snapshot = snapshot_take(vfs, NO_TEXT);
    AUTO_GGUF_VERSION struct gguf_version *version =
        snapshot ? gguf_version_take(vfs, snapshot) : NULL;
    uint64_t size = 0;
    if (!version || (!gguf_version_measure(version, type, &size) && last_error()->code != EINVAL))
        return false;
    struct view_inode inode = inode_of(vfs, type, version);
    inode.name = name;
    vfs_set_size_and_time(&inode.attributes, size, version->time);
    return view_hand_out(vfs, &inode, entry);
}

static void close_file(struct view_file *base)
{
    struct gguf_file *file = (struct gguf_file *)base;
    for (size_t i = 0; i < file->pinned; i++)
        expr_unpin(file->typed->plan.tensors.items[i].bytes);
    if (file->typed)
        gguf_version_close(file->version, file->typed);
    gguf_version_unref(file->version);
    snapshot_unref(file->snapshot);
    free(file);
}

static bool read_file(void *context, void *data, size_t size, uint64_t offset)
{
    const struct layout *layout = &((const struct gguf_file *)context)->typed->layout;
    return layout_read(layout, layout->files.items, data, size, offset);
}

static bool locate_in_file(const struct view_file *base, uint64_t offset, uint64_t size,
                           struct span *span, struct expr **held)
{
    const struct laid_file *laid = ((const struct gguf_file *)base)->typed->layout.files.items;
    *held = layout_hold_at(laid, offset);
    return layout_span(laid, offset, size, span);
}

static bool begin_reading(struct vfs *vfs, struct view_inode *inode, struct gguf_file *file)
{
    size_t type = type_named(inode->name);
    if (!(file->snapshot = snapshot_take(vfs, NO_TEXT)) ||
        !(file->version = gguf_version_take(vfs, file->snapshot)))
        return false;
    if (inode_of(vfs, type, file->version).key != inode->key)
        return FAIL_CODE(ESTALE);
    if (!(file->typed = gguf_version_open(file->version, type)))
        return FAIL_IN(VIEWS_FOLDER "/gguf/%s cannot be opened", inode->name);
    if (!source_is_gguf(file->snapshot->review.plan.source) &&
        !model_view_check_companion(vfs, file->snapshot, CONFIG_FILE))
        return false;
    /* Pinned bytes stay readable through a commit or a discard. */
    while (file->pinned < file->typed->plan.tensors.count)
        expr_pin(file->typed->plan.tensors.items[file->pinned++].bytes);
    return snapshot_is_current(file->snapshot, vfs->ws) || FAIL_CODE(ESTALE);
}

struct view_file *gguf_view_open(struct vfs *vfs, struct view_inode *inode)
{
    struct gguf_file *file = mem_zeroed(1, sizeof *file);
    if (!file)
        return NULL;
    /* llama.cpp maps all of it for each run, and only the page cache spares computing it again. */
    file->file = (struct view_file){{read_file, file, (uint64_t)inode->attributes.st_size},
                                    locate_in_file,
                                    close_file,
                                    inode,
                                    .is_for_loaders = true};
    if (begin_reading(vfs, inode, file))
        return &file->file;
    close_file(&file->file);
    return NULL;
}
