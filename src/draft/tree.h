/*
 * The directory in memory: named nodes, found in constant time and listed in a stable order. A node
 * is a file's identity for the kernel, and its face is what the file holds.
 */
#pragma once

#include "draft/face.h"

struct child {
    struct node *node; /* NULL once it has left */
    uint64_t cookie;   /* rises along the list, so that a listing can resume despite changes */
};

struct folder {
    VEC(struct child) children;
    size_t live;
    uint64_t last_cookie;
};

/* It outlasts the file's name, so that an open file keeps its bytes. */
struct open_file {
    struct expr *bytes; /* held */
    unsigned opens, writers;
    atomic_bool is_busy; /* with a write that shares the gate */
    int64_t closed_at;   /* when its only writer seemed to close it, or 0; see files_flush() */
};

struct node {
    struct node *parent; /* NULL for the root, and once removed */
    struct node *next_in_bucket;
    char *name;
    union {
        struct folder *folder;
        struct open_file *open;     /* NULL while a file is not open */
        struct link_entry *indexed; /* see link_index.h */
    };
    struct face face; /* once it is removed, only the kind, mode and time are left */
    uint64_t number;  /* for stat; never reused, but see vfs/stand_ins.h */
    atomic_uint_least64_t references; /* its name, the kernel's lookups, and open files */
    uint32_t position;                /* in its parent's list */
    uint32_t hash;
    bool pooled; /* its memory is the tree's, and is freed with that */
    char first_name[];
};

struct tree {
    struct node *root;
    struct node **buckets;
    size_t bucket_count, node_count;
    uint64_t seed, last_number;
    VEC(struct node *) removed; /* but still referenced; the kernel may never say it is done */
    size_t removed_limit;
    struct arena pool;
    bool pooling; /* while a model's first nodes are made, which is quicker from the pool */
};

typedef VEC(struct node *) node_list;

MUST_CHECK bool tree_init(struct tree *tree);
void tree_free(struct tree *tree);
/* Makes room for this many nodes at once, instead of step by step. */
MUST_CHECK bool tree_reserve(struct tree *tree, size_t node_count);

/* Starts fetching what adding a tensor's files to `folder` will touch. */
void tree_prefetch(const struct tree *tree, const struct node *folder, const char *stem);

struct node *node_ref(struct node *node);
void node_unref(struct node *node, uint64_t count);

static inline bool tree_holds(const struct tree *tree, const struct node *node)
{
    return node->parent || node == tree->root;
}

/* Whether there is a node, and it is of this kind. */
static inline bool node_is(const struct node *node, enum face_kind kind)
{
    return node && node->face.kind == kind;
}

struct node *tree_child(const struct tree *tree, const struct node *folder, const char *name);
/* Follows a relative path, with . and .., but no symlink. NULL if it leads nowhere or outside. */
struct node *tree_find(const struct tree *tree, struct node *from, const char *path);
/* What a symlink names, likewise. */
struct node *tree_link_target(const struct tree *tree, const struct node *link);
/* Follows symlinks to their end, likewise. Takes NULL too. */
struct node *tree_follow(const struct tree *tree, struct node *node);
/* The file or symlink beside it whose name differs only by ending in `suffix`, or NULL. */
struct node *tree_sibling(const struct tree *tree, const struct node *node, const char *suffix);

/* These change the structure alone. The functions of draft/nodes.h look after the faces too. */
MUST_CHECK struct node *tree_add(struct tree *tree, struct node *folder, const char *name,
                                 enum face_kind kind);
/* A file that has a name but no place yet. The caller gets a reference. Needs only the lock. */
MUST_CHECK struct node *tree_make_spare(struct tree *tree, const char *name);
/* Gives such a file its place. */
MUST_CHECK bool tree_add_spare(struct tree *tree, struct node *folder, struct node *spare);
/* Puts a new node in the place of `old`, also in listings. A folder must be empty. */
MUST_CHECK struct node *tree_replace(struct tree *tree, struct node *old, enum face_kind kind);
MUST_CHECK bool tree_move(struct tree *tree, struct node *node, struct node *folder,
                          const char *name);
/* Drops the name's reference. A folder must be empty. */
void tree_remove(struct tree *tree, struct node *node);

/* The first child after `*cookie`, which it advances; start with 0. NULL at the end. */
struct node *tree_next_child(const struct node *folder, uint64_t *cookie);

/* The nodes from `top` down, each folder before its children. Nothing may move meanwhile. */
struct node *tree_next(const struct node *top, const struct node *node);
#define SUBTREE_EACH(each, top) \
    for (struct node * (each) = (top); (each); (each) = tree_next(top, each))
/* Every node but the root. */
#define TREE_EACH(each, tree)                                                  \
    for (struct node * (each) = tree_next((tree)->root, (tree)->root); (each); \
         (each) = tree_next((tree)->root, each))

/* Paths are from the root, without a leading slash. The root's is empty. */
void buf_node_path(struct buf *path, const struct node *node);
MUST_CHECK const char *node_path(const struct node *node, struct arena *arena);
MUST_CHECK const char *child_path(const struct node *folder, const char *name, struct arena *arena);
