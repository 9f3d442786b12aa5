#include "model/nodes.h"

#include "format/entry.h"
#include "format/safetensors.h"
#include "model/staging.h"

enum role role_in_folder(const struct workspace *ws, const struct node *folder, const char *name)
{
    const struct node *root = ws->tree.root;
    if (name[0] == '.')
        return ROLE_SCRATCH;
    for (const struct node *above = folder, *below = NULL; above != root;
         below = above, above = above->parent) {
        const char *dot = strrchr(name, '.');
        if (above && below && dot && above->parent == root && str_eq(above->name, VIEWS_FOLDER) &&
            str_eq(dot + 1, below->name))
            return ROLE_VIEW_INPUT;
        if (!above || above->name[0] == '.')
            return ROLE_SCRATCH;
    }
    if (folder != root && !ws->options.tree)
        return ROLE_SCRATCH;
    if (ends_with(name, DATA_SUFFIX))
        return ROLE_DATA;
    if (folder == root && str_eq(name, METADATA_FILE))
        return ROLE_METADATA;
    return ends_with(name, SPEC_SUFFIX) ? ROLE_SPEC : ROLE_SCRATCH;
}

enum role node_role(const struct workspace *ws, const struct node *node)
{
    return node->kind == NODE_FOLDER ? ROLE_SCRATCH : role_in_folder(ws, node->parent, node->name);
}

const struct tensor *node_origin(const struct workspace *ws, const struct node *node)
{
    return node->origin == NOT_FOUND ? NULL : &ws->source->tensors.items[node->origin];
}

struct node *node_sibling(const struct workspace *ws, const struct node *node, const char *suffix)
{
    char name[NAME_MAX + sizeof SPEC_SUFFIX];
    const char *dot = strrchr(node->name, '.');
    size_t stem = dot ? (size_t)(dot - node->name) : SIZE_MAX;
    if (!node->parent || stem > NAME_MAX)
        return NULL;
    memcpy(name, node->name, stem);
    memcpy(name + stem, suffix, strlen(suffix) + 1);
    struct node *sibling = tree_child(&ws->tree, node->parent, name);
    return sibling && sibling->kind != NODE_FOLDER ? sibling : NULL;
}

static bool render(const struct workspace *ws, const struct node *node, struct buf *text)
{
    const struct tensor *origin = node_origin(ws, node);
    if (node->birth == BORN_METADATA)
        buf_metadata(text, &ws->source->metadata, true);
    else
        buf_entry_file(text, node->spec,
                       origin && name_needs_stand_in(origin->name) ? origin->name : NULL);
    return buf_ok(text);
}

/* An unedited file's bytes are found through the source, which may have changed since it left. */
static bool check_present(const struct node *node)
{
    return node->parent || FAIL_CODE(ESTALE);
}

bool node_size(const struct workspace *ws, const struct node *node, uint64_t *size)
{
    AUTO_BUF struct buf text = {0};
    if (node->kind != NODE_FILE)
        *size = node->kind == NODE_LINK ? strlen(node->target) : 0;
    else if (node->content)
        *size = node->content->size;
    else if (!check_present(node) || (node->birth == BORN_SPEC && !render(ws, node, &text)))
        return false;
    else if (node->birth == BORN_DATA)
        *size = node_origin(ws, node)->size;
    else
        *size = node->birth == BORN_SPEC ? text.length : ws->metadata_size;
    return true;
}

struct content *node_content(const struct workspace *ws, const struct node *node)
{
    if (node->content)
        return content_ref(node->content);
    if (!check_present(node))
        return NULL;
    if (node->birth == BORN_DATA) {
        const struct tensor *tensor = node_origin(ws, node);
        return content_new((struct base){.source = ws->source, .tensor = tensor}, tensor->size);
    }
    struct buf text = {0};
    if (render(ws, node, &text))
        return content_new((struct base){.text = text.data}, text.length);
    buf_free(&text);
    return NULL;
}

bool node_replace_content(const struct workspace *ws, struct node *node, struct content *content)
{
    struct content *old = node->content;
    node->content = content;
    if (node->opens) {
        if (!content && !(node->content = node_content(ws, node))) {
            node->content = old;
            return false;
        }
        content_hold(node->content);
        content_release(old);
    }
    staging_drop(old);
    content_unref(old);
    return true;
}

bool node_read_text(const struct workspace *ws, const struct node *node, struct buf *text)
{
    struct content *content = node_content(ws, node);
    if (!content)
        return false;
    size_t start = text->length;
    /* Twice the limit, since indentation does not reach the header. */
    bool ok = content->size <= 2 * HEADER_LIMIT ||
              FAIL(EINVAL, "it has %" PRIu64 " bytes, and a header is limited to %" PRIu64,
                   content->size, HEADER_LIMIT);
    if (ok)
        buf_fill(text, '\0', (size_t)content->size);
    content_hold(content);
    ok = ok && buf_ok(text) && content_read(content, text->data + start, (size_t)content->size, 0);
    content_release(content);
    content_unref(content);
    return ok;
}

const char *node_path(const struct node *node, struct arena *arena)
{
    AUTO_BUF struct buf path = {0};
    buf_node_path(&path, node);
    return buf_ok(&path) ? arena_strdup(arena, path.data) : NULL;
}
