#include "model/tree.h"

#include "base/hash.h"
#include "model/names.h"

enum { FIRST_BUCKET_COUNT = 64, SYMLINK_HOPS_MAX = 40 };

static uint32_t hash_name(const struct tree *tree, const struct node *folder, const char *name,
                          size_t length)
{
    /* NAME.bin and NAME.json share a bucket, which halves the cache misses of building a tree. */
    if (length > 4 && memcmp(name + length - 4, DATA_SUFFIX, 4) == 0)
        length -= 4;
    else if (length > 5 && memcmp(name + length - 5, SPEC_SUFFIX, 5) == 0)
        length -= 5;
    return (uint32_t)hash_bytes(name, length, tree->seed + folder->number);
}

static struct node **bucket_of(const struct tree *tree, uint32_t hash)
{
    return &tree->buckets[hash & (tree->bucket_count - 1)];
}

void tree_prefetch(const struct tree *tree, const struct node *folder, const char *stem)
{
    __builtin_prefetch(bucket_of(tree, hash_name(tree, folder, stem, strlen(stem))), 1);
}

static void add_to_bucket(struct tree *tree, struct node *node)
{
    struct node **bucket = bucket_of(tree, node->hash);
    node->next_in_bucket = *bucket;
    *bucket = node;
}

bool tree_reserve(struct tree *tree, size_t node_count)
{
    node_count = node_count / 2 + 1;
    if (node_count <= tree->bucket_count)
        return true;
    size_t old_count = tree->bucket_count, count = FIRST_BUCKET_COUNT;
    while (count < node_count)
        count *= 2;
    struct node **old = tree->buckets, **buckets = mem_zeroed(count, sizeof(struct node *));
    if (!buckets)
        return false;
    tree->buckets = buckets;
    tree->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct node *node = old[i], *next; node; node = next) {
            next = node->next_in_bucket;
            add_to_bucket(tree, node);
        }
    }
    free(old);
    return true;
}

static void free_node(struct node *node)
{
    if (!node->pooled)
        free(node);
}

static struct node *new_node(struct tree *tree, const char *name, size_t length,
                             enum node_kind kind, const char *target)
{
    size_t size = sizeof(struct node) + length + 1;
    struct node *node = tree->pooling ? arena_alloc(&tree->pool, size) : mem_alloc(size);
    if (!node)
        return NULL;
    *node = (struct node){.number = ++tree->last_number,
                          .references = 1,
                          .origin = NOT_FOUND,
                          .kind = (uint8_t)kind,
                          .pooled = tree->pooling};
    node->name = memcpy(node->first_name, name, length + 1);
    if ((kind == NODE_FOLDER && !(node->folder = mem_zeroed(1, sizeof *node->folder))) ||
        (kind == NODE_LINK && !(node->target = mem_strdup(target)))) {
        free_node(node);
        return NULL;
    }
    return node;
}

bool tree_init(struct tree *tree)
{
    *tree = (struct tree){.seed = random_u64()};
    return tree_reserve(tree, 1) && (tree->root = new_node(tree, "", 0, NODE_FOLDER, NULL));
}

struct node *node_ref(struct node *node)
{
    atomic_fetch_add(&node->references, 1);
    return node;
}

void node_unref(struct node *node, uint64_t count)
{
    if (atomic_fetch_sub(&node->references, count) > count)
        return;
    if (node->kind == NODE_FOLDER) {
        free(node->folder->children.items);
        free(node->folder);
    } else if (node->kind == NODE_LINK) {
        free(node->target);
    } else {
        content_unref(node->content);
    }
    if (node->name != node->first_name)
        free(node->name);
    free_node(node);
}

/* The kernel is gone by now, and its lookups with it. */
static void free_subtree(struct node *node)
{
    if (node->kind == NODE_FOLDER)
        VEC_EACH (child, &node->folder->children)
            if (child->node)
                free_subtree(child->node);
    node_unref(node, node->references);
}

void tree_free(struct tree *tree)
{
    if (tree->root)
        free_subtree(tree->root);
    VEC_EACH (node, &tree->removed)
        node_unref(*node, (*node)->references);
    free(tree->removed.items);
    free(tree->buckets);
    free(tree->links.items);
    arena_free(&tree->pool);
    *tree = (struct tree){0};
}

static struct node *find_child(const struct tree *tree, const struct node *folder, const char *name,
                               size_t length)
{
    uint32_t hash = hash_name(tree, folder, name, length);
    struct node *node = *bucket_of(tree, hash);
    while (node && !(node->hash == hash && node->parent == folder &&
                     strncmp(node->name, name, length) == 0 && !node->name[length]))
        node = node->next_in_bucket;
    return node;
}

struct node *tree_child(const struct tree *tree, const struct node *folder, const char *name)
{
    return find_child(tree, folder, name, strlen(name));
}

struct node *tree_find(const struct tree *tree, struct node *from, const char *path)
{
    struct node *node = *path == '/' ? NULL : from;
    while (node && *path) {
        size_t length = strcspn(path, "/");
        if (node->kind != NODE_FOLDER)
            return NULL;
        if (length == 2 && starts_with(path, ".."))
            node = node->parent;
        else if (length > 1 || (length == 1 && *path != '.'))
            node = find_child(tree, node, path, length);
        path += length + (path[length] == '/');
    }
    return node;
}

struct node *tree_follow(const struct tree *tree, struct node *node)
{
    for (int hops = 0; node && node->kind == NODE_LINK; hops++)
        node = hops < SYMLINK_HOPS_MAX ? tree_find(tree, node->parent, node->target) : NULL;
    return node;
}

/* Closes the gaps once they outnumber the children, which keeps mass removals linear. */
static void compact(struct folder *folder)
{
    if (folder->children.count <= 2 * folder->live + 16)
        return;
    size_t kept = 0;
    VEC_EACH (child, &folder->children) {
        if (child->node) {
            child->node->position = (uint32_t)kept;
            folder->children.items[kept++] = *child;
        }
    }
    folder->children.count = kept;
}

/* The parent's list has room, and the node has its hash. */
static void attach(struct tree *tree, struct node *node, struct node *parent)
{
    struct folder *folder = parent->folder;
    node->parent = parent;
    node->position = (uint32_t)folder->children.count;
    folder->children.items[folder->children.count++] = (struct child){node, ++folder->last_cookie};
    folder->live++;
    add_to_bucket(tree, node);
}

static void detach(struct tree *tree, struct node *node)
{
    struct node **link = bucket_of(tree, node->hash);
    while (*link != node)
        link = &(*link)->next_in_bucket;
    *link = node->next_in_bucket;
    struct folder *folder = node->parent->folder;
    folder->children.items[node->position].node = NULL;
    folder->live--;
    node->parent = NULL;
    compact(folder);
}

struct node *tree_add(struct tree *tree, struct node *folder, const char *name, enum node_kind kind,
                      const char *target)
{
    if (!tree_reserve(tree, tree->node_count + 1) || !VEC_RESERVE(&folder->folder->children, 1) ||
        (kind == NODE_LINK && !VEC_RESERVE(&tree->links, 1)))
        return NULL;
    size_t length = strlen(name);
    struct node *node = new_node(tree, name, length, kind, target);
    if (!node)
        return NULL;
    node->hash = hash_name(tree, folder, name, length);
    if (kind == NODE_LINK)
        tree->links.items[tree->links.count++] = node;
    tree->node_count++;
    attach(tree, node, folder);
    return node;
}

bool tree_move(struct tree *tree, struct node *node, struct node *folder, const char *name)
{
    char *new_name = VEC_RESERVE(&folder->folder->children, 1) ? mem_strdup(name) : NULL;
    if (!new_name)
        return false;
    detach(tree, node);
    if (node->name != node->first_name)
        free(node->name);
    node->name = new_name;
    node->hash = hash_name(tree, folder, new_name, strlen(new_name));
    attach(tree, node, folder);
    return true;
}

static void free_forgotten(struct tree *tree)
{
    size_t kept = 0;
    VEC_EACH (node, &tree->removed) {
        if ((*node)->references == 1)
            node_unref(*node, 1);
        else
            tree->removed.items[kept++] = *node;
    }
    tree->removed.count = kept;
    tree->removed_limit = 2 * kept + 64;
}

void tree_remove(struct tree *tree, struct node *node)
{
    for (size_t i = tree->links.count; node->kind == NODE_LINK && i--;) {
        if (tree->links.items[i] == node) {
            tree->links.items[i] = tree->links.items[--tree->links.count];
            break;
        }
    }
    detach(tree, node);
    tree->node_count--;
    if (tree->removed.count >= tree->removed_limit)
        free_forgotten(tree);
    if (node->references == 1 || !VEC_PUSH(&tree->removed, node))
        node_unref(node, 1);
}

static struct node *child_from(const struct folder *folder, size_t position)
{
    for (; position < folder->children.count; position++)
        if (folder->children.items[position].node)
            return folder->children.items[position].node;
    return NULL;
}

struct node *tree_next_child(const struct node *folder, uint64_t *cookie)
{
    const struct child *children = folder->folder->children.items;
    size_t low = 0, high = folder->folder->children.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (children[middle].cookie <= *cookie)
            low = middle + 1;
        else
            high = middle;
    }
    struct node *node = child_from(folder->folder, low);
    if (node)
        *cookie = children[node->position].cookie;
    return node;
}

struct node *tree_next(const struct node *node)
{
    struct node *next = node->kind == NODE_FOLDER ? child_from(node->folder, 0) : NULL;
    for (; !next && node->parent; node = node->parent)
        next = child_from(node->parent->folder, (size_t)node->position + 1);
    return next;
}

static void add_path_below(struct buf *path, const struct node *top, const struct node *node)
{
    size_t length = 0, start = path->length;
    for (const struct node *at = node; at != top && at->parent; at = at->parent)
        length += strlen(at->name) + (at != node);
    buf_fill(path, '/', length);
    for (; !path->failed && node != top && node->parent; node = node->parent) {
        size_t part = strlen(node->name);
        memcpy(path->data + start + length - part, node->name, part);
        length -= min_u64(length, part + 1);
    }
}

void buf_node_path(struct buf *path, const struct node *node)
{
    add_path_below(path, NULL, node);
}

static bool lies_below(const struct node *node, const struct node *folder)
{
    while (node && node != folder)
        node = node->parent;
    return node;
}

void buf_link_target(struct buf *target, const struct node *folder, const struct node *node)
{
    for (; !lies_below(node, folder); folder = folder->parent)
        buf_str(target, "../");
    add_path_below(target, folder, node);
}
