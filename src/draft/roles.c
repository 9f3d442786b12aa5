#include "draft/roles.h"

#include "base/text.h"
#include "format/companions/names.h"

/* What the folders above a file say of it. */
struct ancestry {
    struct naming naming;
    bool in_component; /* the first is that of a pipeline's component */
    size_t depth;
    bool hidden;        /* one of them starts with a dot, and is not the views' */
    bool in_views;      /* the first is the views' */
    const char *format; /* the second, which is not terminated */
    size_t format_length;
};

static void add_ancestor(struct ancestry *above, size_t depth, const char *name, size_t length)
{
    if (depth == 0 && length == strlen(VIEWS_FOLDER) && starts_with(name, VIEWS_FOLDER))
        above->in_views = true;
    else if (*name == '.')
        above->hidden = true;
    if (depth == 0)
        above->in_component = component_named(above->naming.source, name, length) != NOT_FOUND;
    if (depth == 1) {
        above->format = name;
        above->format_length = length;
    }
}

static bool lies_in(const struct ancestry *above, const char *folder)
{
    const char *name = path_name(folder);
    return above->in_views && above->format && above->format_length == strlen(name) &&
           memcmp(above->format, name, above->format_length) == 0;
}

static enum role role_below(const struct ancestry *above, const char *name)
{
    if (lies_in(above, COVERS_FOLDER))
        return ROLE_COVER;
    if (*name == '.' || above->hidden)
        return ROLE_SCRATCH;
    if (lies_in(above, COMPANIONS_FOLDER))
        return ends_with(name, "~") || names_backup(name) ? ROLE_SCRATCH : ROLE_COMPANION;
    if (above->in_views) {
        const char *dot = strrchr(name, '.');
        bool has_format_ending = above->format && dot && strlen(dot + 1) == above->format_length &&
                                 memcmp(dot + 1, above->format, above->format_length) == 0;
        return has_format_ending ? ROLE_VIEW_INPUT : ROLE_SCRATCH;
    }
    size_t depth = above->depth - above->in_component;
    /* A misspelt or renamed component must block the commit, and not pass for scratch. */
    bool is_like_component = above->depth == 1 && source_is_pipeline(above->naming.source);
    bool may_be_data = !depth || above->naming.tree || is_like_component;
    if (may_be_data && ends_with(name, DATA_SUFFIX))
        return ROLE_DATA;
    if (depth && !above->naming.tree)
        return ROLE_SCRATCH;
    bool has_metadata = above->in_component || !source_is_pipeline(above->naming.source);
    if (!depth && has_metadata && str_eq(name, METADATA_FILE))
        return ROLE_METADATA;
    return ends_with(name, SPEC_SUFFIX) ? ROLE_SPEC : ROLE_SCRATCH;
}

enum role path_role(const char *path, struct naming naming)
{
    struct ancestry above = {naming};
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1)
        add_ancestor(&above, above.depth++, path, (size_t)(slash - path));
    return role_below(&above, path);
}

bool folder_holds_tensors(const struct draft *draft, const struct node *folder)
{
    if (draft->nested)
        return folder->name[0] != '.';
    return folder->parent == draft->tree.root &&
           component_named(draft->source, folder->name, strlen(folder->name)) != NOT_FOUND;
}

enum role node_role(const struct draft *draft, const struct node *node)
{
    assert(thread_may_read_tree());
    if (node->face.kind == FACE_FOLDER || !node->parent)
        return ROLE_SCRATCH;
    struct ancestry above = {draft_naming(draft)};
    for (const struct node *folder = node->parent; folder->parent; folder = folder->parent)
        above.depth++;
    size_t depth = above.depth;
    for (const struct node *folder = node->parent; folder->parent; folder = folder->parent)
        add_ancestor(&above, --depth, folder->name, strlen(folder->name));
    return role_below(&above, node->name);
}

static enum reach reach_of_role(enum role role, const char *name)
{
    if (role == ROLE_SCRATCH)
        return REACH_NONE;
    bool is_beside = role == ROLE_COMPANION || role == ROLE_COVER;
    return is_beside && !names_settings_of_layout(name) ? REACH_COMPANIONS : REACH_WEIGHTS;
}

static enum reach reach_of_node(const struct draft *draft, const struct node *node, unsigned hops);

/* The reach of a file itself, widened by that of the symlinks which lead to it. */
static enum reach reach_of_path(const struct draft *draft, const char *path, unsigned hops)
{
    enum reach reach = reach_of_role(path_role(path, draft_naming(draft)), path_name(path));
    if (reach == REACH_WEIGHTS || hops == SYMLINK_LIMIT)
        return reach;
    LINKS_EACH (entry, &draft->links, path)
        if (reach != REACH_WEIGHTS)
            reach = wider_reach(reach, reach_of_node(draft, entry->link, hops + 1));
    return reach;
}

static enum reach reach_of_node(const struct draft *draft, const struct node *node, unsigned hops)
{
    AUTO_BUF struct buf path = {0};
    if (!node->parent)
        return REACH_NONE;
    buf_node_path(&path, node);
    return path.failed ? REACH_WEIGHTS : reach_of_path(draft, path.data, hops);
}

enum reach path_reach(const struct draft *draft, const char *path)
{
    return reach_of_path(draft, path, 0);
}

enum reach node_reach(const struct draft *draft, const struct node *node)
{
    return reach_of_node(draft, node, 0);
}

const char *name_of_path(const char *path, const struct source *source, struct arena *arena)
{
    AUTO_BUF struct buf name = {0};
    /* A view's files have the paths of the tensors below its own folder. */
    if (starts_with(path, VIEWS_FOLDER "/"))
        path = strchr(path + sizeof VIEWS_FOLDER, '/') + 1;
    buf_tensor_name(&name, path, (size_t)stem_length(path), source);
    if (!buf_ok(&name) || !component_check_member(source, path))
        return NULL;
    if (!utf8_valid(name.data))
        return FAIL_NULL(EINVAL, "a tensor's name must be valid UTF-8");
    if (str_eq(name.data + component_prefix_length(source, path), METADATA_KEY))
        return FAIL_NULL(EINVAL, "a tensor cannot be named " METADATA_KEY);
    return arena_strdup(arena, name.data);
}
