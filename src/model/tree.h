/* The directory in memory: named nodes, found in constant time and listed in a stable order. */
#pragma once

#include "model/content.h"

enum node_kind { NODE_FILE, NODE_FOLDER, NODE_LINK };

/* What a node was made as. It keeps this, and the bytes that go with it, under any name. */
enum node_birth { BORN_NEW, BORN_DATA, BORN_SPEC, BORN_METADATA, BORN_TIE };

struct child {
    struct node *node; /* NULL once it has left */
    uint64_t cookie;   /* rises along the list, so that a listing can resume despite changes */
};

struct folder {
    VEC(struct child) children;
    size_t live;
    uint64_t last_cookie;
};

struct node {
    struct node *parent; /* NULL for the root, and once removed */
    struct node *next_in_bucket;
    char *name;
    union {
        struct content *content; /* NULL while it is unedited and not open */
        struct folder *folder;
        char *target;
    };
    const struct spec *spec; /* BORN_DATA, BORN_SPEC: the dtype and shape that it stands for */
    uint64_t number;         /* for stat; never reused */
    int64_t mtime;
    atomic_uint_least64_t references; /* its name, the kernel's lookups, and open files */
    uint32_t origin;                  /* the position of its tensor in the source, or NOT_FOUND */
    uint32_t position;                /* in its parent's list */
    uint32_t hash;
    uint32_t opens;
    uint32_t changes; /* counts changes to its bytes, for what is derived from them */
    uint16_t mode;
    uint8_t kind, birth;
    bool evacuated; /* a scratch file that is safe elsewhere, and goes with the next commit */
    bool marked;    /* for a pass over the tree */
    bool pooled;    /* its memory is the tree's, and is freed with that */
    char first_name[];
};

struct tree {
    struct node *root;
    struct node **buckets;
    size_t bucket_count, node_count;
    uint64_t seed, last_number;
    VEC(struct node *) links;
    VEC(struct node *) removed; /* but still referenced; the kernel may never say it is done */
    size_t removed_limit;
    struct arena pool;
    bool pooling; /* while a model's first nodes are made, which is quicker from the pool */
};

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

struct node *tree_child(const struct tree *tree, const struct node *folder, const char *name);
/* Follows a relative path, with . and .., but no symlink. NULL if it leads nowhere or outside. */
struct node *tree_find(const struct tree *tree, struct node *from, const char *path);
/* Follows symlinks to their end, likewise. */
struct node *tree_follow(const struct tree *tree, struct node *node);

/* The name must be free. A link needs its `target`. */
MUST_CHECK struct node *tree_add(struct tree *tree, struct node *folder, const char *name,
                                 enum node_kind kind, const char *target);
MUST_CHECK bool tree_move(struct tree *tree, struct node *node, struct node *folder,
                          const char *name);
/* Drops the name's reference. A folder must be empty. */
void tree_remove(struct tree *tree, struct node *node);

/* The first child after `*cookie`, which it advances; start with 0. NULL at the end. */
struct node *tree_next_child(const struct node *folder, uint64_t *cookie);

/* Every node below the root, each folder before its children. Nothing may move meanwhile. */
struct node *tree_next(const struct node *node);
#define TREE_EACH(node, tree) \
    for (struct node * (node) = tree_next((tree)->root); (node); (node) = tree_next(node))

/* Appends the path from the root, without a leading slash. */
void buf_node_path(struct buf *path, const struct node *node);
/* Appends the relative path by which a symlink in `folder` reaches `node`. */
void buf_link_target(struct buf *target, const struct node *folder, const struct node *node);
