#include "draft/tree.h"

#include "base/hash.h"
#include "draft/names.h"

enum { FIRST_BUCKET_COUNT = 64 };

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
                             enum face_kind kind, uint64_t number)
{
    size_t size =
        (size_t)max_u64(offsetof(struct node, first_name) + length + 1, sizeof(struct node));
    struct node *node = tree->pooling ? arena_alloc(&tree->pool, size) : mem_alloc(size);
    if (!node)
        return NULL;
    *node = (struct node){.face = {.kind = (uint8_t)kind, .origin = NO_ORIGIN},
                          .number = number,
                          .references = 1,
                          .pooled = tree->pooling};
    node->name = memcpy(node->first_name, name, length + 1);
    if (kind == FACE_FOLDER && !(node->folder = mem_zeroed(1, sizeof *node->folder))) {
        free_node(node);
        return NULL;
    }
    return node;
}

bool tree_init(struct tree *tree)
{
    *tree = (struct tree){.seed = random_u64(), .last_number = 1};
    return tree_reserve(tree, 1) && (tree->root = new_node(tree, "", 0, FACE_FOLDER, 1));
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
    if (node->face.kind == FACE_FOLDER) {
        free(node->folder->children.items);
        free(node->folder);
    } else if (node->face.kind == FACE_FILE && node->open) {
        expr_release(node->open->bytes);
        free(node->open);
    }
    face_release(&node->face);
    if (node->name != node->first_name)
        free(node->name);
    free_node(node);
}

/* The kernel is gone by now, and its lookups with it. */
static void free_subtree(struct node *node)
{
    if (node->face.kind == FACE_FOLDER)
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
        if (node->face.kind != FACE_FOLDER)
            return NULL;
        if (length == 2 && starts_with(path, ".."))
            node = node->parent;
        else if (length > 1 || (length == 1 && *path != '.'))
            node = find_child(tree, node, path, length);
        path += length + (path[length] == '/');
    }
    return node;
}

struct node *tree_link_target(const struct tree *tree, const struct node *link)
{
    return link->parent ? tree_find(tree, link->parent, link->face.detail->target) : NULL;
}

struct node *tree_follow(const struct tree *tree, struct node *node)
{
    for (int hops = 0; node && node->face.kind == FACE_LINK; hops++)
        node = hops < SYMLINK_LIMIT ? tree_link_target(tree, node) : NULL;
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

static void remove_from_bucket(struct tree *tree, const struct node *node)
{
    struct node **link = bucket_of(tree, node->hash);
    while (*link != node)
        link = &(*link)->next_in_bucket;
    *link = node->next_in_bucket;
}

static void detach(struct tree *tree, struct node *node)
{
    remove_from_bucket(tree, node);
    struct folder *folder = node->parent->folder;
    folder->children.items[node->position].node = NULL;
    folder->live--;
    node->parent = NULL;
    compact(folder);
}

static bool make_room(struct tree *tree, struct node *folder)
{
    return tree_reserve(tree, tree->node_count + 1) && VEC_RESERVE(&folder->folder->children, 1);
}

static void add_node(struct tree *tree, struct node *folder, struct node *node, size_t length)
{
    node->hash = hash_name(tree, folder, node->name, length);
    tree->node_count++;
    attach(tree, node, folder);
}

struct node *tree_add(struct tree *tree, struct node *folder, const char *name, enum face_kind kind)
{
    assert(kind != FACE_NONE);
    if (!make_room(tree, folder))
        return NULL;
    size_t length = strlen(name);
    struct node *node = new_node(tree, name, length, kind, ++tree->last_number);
    if (node)
        add_node(tree, folder, node, length);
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

static void let_go(struct tree *tree, struct node *node)
{
    assert(node->face.kind != FACE_FOLDER || !node->folder->live);
    if (tree->removed.count >= tree->removed_limit)
        free_forgotten(tree);
    if (node->references == 1 || !VEC_PUSH(&tree->removed, node))
        node_unref(node, 1);
}

void tree_remove(struct tree *tree, struct node *node)
{
    detach(tree, node);
    tree->node_count--;
    let_go(tree, node);
}

struct node *tree_make_spare(struct tree *tree, const char *name)
{
    if (!VEC_RESERVE(&tree->removed, 1))
        return NULL;
    struct node *spare = new_node(tree, name, strlen(name), FACE_FILE, 0);
    if (spare)
        let_go(tree, node_ref(spare));
    return spare;
}

bool tree_add_spare(struct tree *tree, struct node *folder, struct node *spare)
{
    if (!make_room(tree, folder))
        return false;
    /* Until now it counted as removed, and that list's reference becomes its name's. */
    size_t position = tree->removed.count - 1;
    while (tree->removed.items[position] != spare)
        position--;
    tree->removed.items[position] = tree->removed.items[--tree->removed.count];
    add_node(tree, folder, spare, strlen(spare->name));
    return true;
}

struct node *tree_replace(struct tree *tree, struct node *old, enum face_kind kind)
{
    struct node *node = new_node(tree, old->name, strlen(old->name), kind, ++tree->last_number);
    if (!node)
        return NULL;
    node->parent = old->parent;
    node->position = old->position;
    node->hash = old->hash;
    node->parent->folder->children.items[node->position].node = node;
    remove_from_bucket(tree, old);
    add_to_bucket(tree, node);
    old->parent = NULL;
    let_go(tree, old);
    return node;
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

struct node *tree_next(const struct node *top, const struct node *node)
{
    struct node *next = node->face.kind == FACE_FOLDER ? child_from(node->folder, 0) : NULL;
    for (; !next && node != top; node = node->parent)
        next = child_from(node->parent->folder, (size_t)node->position + 1);
    return next;
}

struct node *tree_sibling(const struct tree *tree, const struct node *node, const char *suffix)
{
    char name[NAME_MAX + sizeof SPEC_SUFFIX];
    const char *dot = strrchr(node->name, '.');
    size_t stem = dot ? (size_t)(dot - node->name) : SIZE_MAX;
    assert(strlen(suffix) < sizeof SPEC_SUFFIX);
    if (!node->parent || stem > NAME_MAX)
        return NULL;
    memcpy(name, node->name, stem);
    memcpy(name + stem, suffix, strlen(suffix) + 1);
    struct node *sibling = tree_child(tree, node->parent, name);
    return sibling && sibling->face.kind != FACE_FOLDER ? sibling : NULL;
}

void buf_node_path(struct buf *path, const struct node *node)
{
    size_t length = 0, start = path->length;
    for (const struct node *at = node; at->parent; at = at->parent)
        length += strlen(at->name) + (at != node);
    buf_fill(path, '/', length);
    for (; !path->failed && node->parent; node = node->parent) {
        size_t part = strlen(node->name);
        memcpy(path->data + start + length - part, node->name, part);
        length -= min_u64(length, part + 1);
    }
}

const char *child_path(const struct node *folder, const char *name, struct arena *arena)
{
    if (!folder->parent)
        return arena_strdup(arena, name);
    AUTO_BUF struct buf path = {0};
    buf_node_path(&path, folder);
    buf_char(&path, '/');
    buf_str(&path, name);
    return buf_ok(&path) ? arena_strdup(arena, path.data) : NULL;
}

const char *node_path(const struct node *node, struct arena *arena)
{
    return node->parent ? child_path(node->parent, node->name, arena) : "";
}
