/* What a node means to the model, and what bytes it has. Needs the lock, at least shared. */
#pragma once

#include "model/names.h"
#include "model/workspace.h"

/* What a commit takes a file or symlink for. Its path alone decides. */
enum role {
    ROLE_SCRATCH,
    ROLE_DATA,
    ROLE_SPEC,
    ROLE_METADATA,
    ROLE_VIEW_INPUT, /* .as/FORMAT/NAME.FORMAT, until it has been read as a tensor */
};

enum role node_role(const struct workspace *ws, const struct node *node);
enum role role_in_folder(const struct workspace *ws, const struct node *folder, const char *name);

/* The source's tensor that a node came from, or NULL. */
const struct tensor *node_origin(const struct workspace *ws, const struct node *node);
/* The length of a name that has an ending, without it. For "%.*s". */
static inline int stem_of(const struct node *node)
{
    return (int)(strrchr(node->name, '.') - node->name);
}

/* The file beside it whose name differs only by having `suffix` for an ending, or NULL. */
struct node *node_sibling(const struct workspace *ws, const struct node *node, const char *suffix);

static inline bool node_is_edited(const struct node *node)
{
    return node->kind == NODE_FILE && content_is_edited(node->content);
}

/* An untouched NAME.json that stfs made, for a tensor that is not the source's. */
static inline bool node_is_made_spec(const struct node *node)
{
    return node->birth == BORN_SPEC && node->origin == NOT_FOUND && !node_is_edited(node);
}

MUST_CHECK bool node_size(const struct workspace *ws, const struct node *node, uint64_t *size);
/* A new reference to a file's bytes. */
MUST_CHECK struct content *node_content(const struct workspace *ws, const struct node *node);
/*
 * Gives a file `content`, which it takes over, or with NULL the bytes that it was born to have. Its
 * readers move along. Needs the lock exclusively.
 */
MUST_CHECK bool node_replace_content(const struct workspace *ws, struct node *node,
                                     struct content *content);
/* Appends a whole file, unless it is too long to be a part of a header. */
MUST_CHECK bool node_read_text(const struct workspace *ws, const struct node *node,
                               struct buf *text);

/* Its path, kept in the arena. */
MUST_CHECK const char *node_path(const struct node *node, struct arena *arena);
