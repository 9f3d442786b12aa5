/* The derived files under .as/: what the parts that serve them share. */
#pragma once

#include "review/review.h"
#include "vfs/inputs.h"
#include "vfs/vfs.h"

enum view_kind {
    VIEW_TOP,          /* .as */
    VIEW_FOLDER,       /* .as/npy, and with -o tree each folder below it */
    VIEW_TENSOR,       /* .as/npy/NAME.npy */
    VIEW_TIE,          /* the same, as a symlink */
    VIEW_TENSOR_LIST,  /* .as/tensors.jsonl */
    VIEW_SUMMARY,      /* .as/summary.txt */
    VIEW_MODEL_FOLDER, /* .as/model, and each folder below it */
    VIEW_MODEL_FILE,   /* any file in it */
    VIEW_GGUF_FOLDER,  /* .as/gguf */
    VIEW_GGUF_FILE,
    VIEW_REPORT, /* .as/report.html */
};

/*
 * One version of one view. Its bytes never change, so the kernel may cache them: after an edit, the
 * next lookup finds another key, and so another inode.
 */
struct view_inode {
    uint64_t key, version;
    uint64_t references; /* lookups and opens; under the registry's lock */
    enum view_kind kind;
    const struct view_format *format;
    struct node *node; /* the folder, NAME.bin or tie that it mirrors */
    const char *name;  /* its path below .as/model, or the selector of a tensor's part */
    struct stat attributes;

    pthread_mutex_t render_lock;
    struct buf rendered; /* for a format that renders all at once */
    atomic_uint readers;
};

/* Addresses are multiples of 8, so this bit tells a view's id from a node's. */
enum { VIEW_ID_BIT = 2 };

static inline bool is_view(vfs_id id)
{
    return id & VIEW_ID_BIT;
}

static inline struct view_inode *view_of(vfs_id id)
{
    return (struct view_inode *)(uintptr_t)(id & ~(vfs_id)VIEW_ID_BIT);
}

static inline struct view_place place_in(const struct view_inode *folder, const char *name)
{
    const struct view_format *companion = folder->format->companion;
    bool is_companion = companion && ends_with(name, companion->suffix);
    return (struct view_place){is_companion ? companion : folder->format, folder->node, name};
}

/* view_inodes.c: handing out inodes, and freeing them. */
void views_free(struct views *views);
/* Looks up the inode that has the key of `wanted`, or makes one like it. */
MUST_CHECK bool view_hand_out(struct vfs *vfs, const struct view_inode *wanted,
                              struct vfs_entry *entry);
/* The next lookup of it gets another inode, while this one serves those who still have it. */
void view_retire(struct vfs *vfs, const struct view_inode *wanted);
void view_ref(struct vfs *vfs, struct view_inode *inode);
void view_unref(struct vfs *vfs, struct view_inode *inode, uint64_t count);
void view_describe(const struct view_inode *inode, struct vfs_entry *entry);
/* An inode that has its key and attributes, the same for the same `identity` and `version`. */
struct view_inode view_inode_for(const struct vfs *vfs, enum view_kind kind, uint64_t identity,
                                 uint64_t version);

/* view_names.c: the folders. */
MUST_CHECK bool views_lookup_top(struct vfs *vfs, struct vfs_entry *entry);
MUST_CHECK bool views_lookup(struct vfs *vfs, struct view_inode *folder, const char *name,
                             struct vfs_entry *entry);
MUST_CHECK bool views_list(struct vfs *vfs, struct view_inode *folder, uint64_t cookie,
                           vfs_lister *add, void *context);
MUST_CHECK bool views_read_link(struct vfs *vfs, struct view_inode *link, PATH_OUT(target));
void view_hide(struct vfs *vfs, const struct view_inode *folder, const char *name, bool hidden);

/* view_tensor.c: reading a tensor's view. */
MUST_CHECK struct view_file *view_open_tensor(struct vfs *vfs, struct view_inode *inode);

/* view_model.c: .as/tensors.jsonl and .as/model. `folder` is a path below that, or NULL. */
MUST_CHECK bool model_view_lookup(struct vfs *vfs, const char *folder, const char *name,
                                  struct vfs_entry *entry);
MUST_CHECK bool model_view_list(struct vfs *vfs, const char *folder, uint64_t cookie,
                                vfs_lister *add, void *context);
/* A file or folder that is not staged itself, or without a path, the text of that kind. */
MUST_CHECK bool model_view_hand_out(struct vfs *vfs, enum view_kind kind, const char *path,
                                    struct vfs_entry *entry);
MUST_CHECK struct view_file *model_view_open(struct vfs *vfs, struct view_inode *inode);
MUST_CHECK bool model_view_path(PATH_OUT(path), const char *folder, const char *name);
/* The kernel takes a removed folder for dead, so one that comes back must be another. */
void model_view_retire_folder(struct vfs *vfs, const char *path);
/* Whether that is a file of weights, an index, or a folder with some. */
bool model_view_has_weights_at(const struct snapshot *snapshot, const char *path);

/* For a companion that has just been read. Fails with ESTALE if it may be of other weights. */
MUST_CHECK bool model_view_check_companion(struct vfs *vfs, struct snapshot *snapshot,
                                           const char *path);

/* view_gguf.c: .as/gguf. */
MUST_CHECK bool gguf_view_lookup(struct vfs *vfs, const char *name, struct vfs_entry *entry);
MUST_CHECK bool gguf_view_list(struct vfs *vfs, uint64_t cookie, vfs_lister *add, void *context);
MUST_CHECK struct view_file *gguf_view_open(struct vfs *vfs, struct view_inode *inode);

/* view_report.c: .as/report.html. */
MUST_CHECK bool report_view_lookup(struct vfs *vfs, struct vfs_entry *entry);
MUST_CHECK struct view_file *report_view_open(struct vfs *vfs, struct view_inode *inode);

/* view_model_edits.c: its companions. These need the gate. */
MUST_CHECK bool model_view_make(struct vfs *vfs, const char *folder, const char *name, mode_t mode,
                                struct vfs_entry *entry);
MUST_CHECK bool model_view_remove(struct vfs *vfs, const char *folder, const char *name);
MUST_CHECK bool model_view_rename(struct vfs *vfs, const char *folder, const char *name,
                                  const char *new_folder, const char *new_name);
/* As views_take_over(). */
MUST_CHECK bool model_view_take_over(struct vfs *vfs, const struct view_inode *inode,
                                     bool keep_bytes, struct node *spare);

/* A view that is open for reading. Each kind extends this. */
struct view_file {
    struct byte_reader reader; /* its context is this file */
    /* Optional. As expr_locate(). The span lasts until any `*held` is released. */
    bool (*locate)(const struct view_file *file, uint64_t offset, uint64_t size, struct span *span,
                   struct expr **held);
    void (*close)(struct view_file *file);
    struct view_inode *inode;
    const struct source_file *whole; /* set if the view is all of this file */
    struct expr *bytes;              /* set, and held, if the view is just these */
    /* It is mapped again and again, and mapping a file that bypasses the page cache empties that.
     */
    bool is_for_loaders;
};

/* view_edits.c: writing into a view's folder. These need the gate. */
MUST_CHECK bool views_make(struct vfs *vfs, struct view_inode *folder, const char *name,
                           mode_t mode, struct vfs_entry *entry);
MUST_CHECK bool views_make_link(struct vfs *vfs, struct view_inode *folder, const char *name,
                                const char *target, struct vfs_entry *entry);
MUST_CHECK bool views_remove(struct vfs *vfs, struct view_inode *folder, const char *name);
MUST_CHECK bool views_rename(struct vfs *vfs, struct view_inode *folder, const char *name,
                             struct view_inode *new_folder, const char *new_name,
                             struct vfs_changes *changes);
/* Puts `spare` in the place of a view that can be written, as a copy of it or empty. */
MUST_CHECK bool views_take_over(struct vfs *vfs, struct view_inode *inode, bool keep_bytes,
                                struct node *spare);
