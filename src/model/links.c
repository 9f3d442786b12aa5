#include "model/links.h"

#include "model/nodes.h"

bool links_find_followers(const struct workspace *ws, const struct node *moving,
                          follower_list *found)
{
    VEC_EACH (link, &ws->tree.links) {
        if (moving->kind != NODE_FOLDER && *link != moving &&
            !str_eq(path_name((*link)->target), moving->name))
            continue;
        struct node *target = tree_find(&ws->tree, (*link)->parent, (*link)->target);
        if (target && target != *link && !VEC_PUSH(found, (struct follower){*link, target}))
            return false;
    }
    return true;
}

static bool is_tie_between(const struct node *link, const struct node *target)
{
    const char *suffix = ends_with(link->name, DATA_SUFFIX) ? DATA_SUFFIX : SPEC_SUFFIX;
    return link->name[0] != '.' && target->name[0] != '.' && ends_with(link->name, suffix) &&
           ends_with(target->name, suffix);
}

bool links_follow(struct workspace *ws, const follower_list *found)
{
    VEC_EACH (follower, found) {
        struct node *link = follower->link, *target = follower->target;
        /* vim moves w.bin to w.bin~ and writes a new w.bin: that tie must stay as it is. */
        if (!link || !is_tie_between(link, target) ||
            tree_find(&ws->tree, link->parent, link->target) == target)
            continue;
        struct buf text = {0};
        buf_link_target(&text, link->parent, target);
        if (!buf_ok(&text)) {
            buf_free(&text);
            return false;
        }
        free(link->target);
        link->target = text.data;
    }
    return true;
}

/* Puts a new node under the name of `old`. */
static struct node *replace_node(struct workspace *ws, struct node *old, enum node_kind kind,
                                 const char *target)
{
    char name[PATH_MAX];
    struct node *folder = old->parent;
    if (!path_copy(name, old->name))
        return NULL;
    workspace_remove_node(ws, old);
    return tree_add(&ws->tree, folder, name, kind, target);
}

static bool copy_shared_spec(struct workspace *ws, struct node *link)
{
    const struct node *shared = tree_follow(&ws->tree, link);
    if (!shared || shared->birth != BORN_SPEC || node_is_edited(shared))
        return true;
    struct node *own = replace_node(ws, link, NODE_FILE, NULL);
    if (!own)
        return false;
    own->birth = BORN_SPEC;
    own->spec = shared->spec;
    own->mode = shared->mode;
    own->mtime = shared->mtime;
    return true;
}

/* Or the copy would go out of date, and mislead the next untying. */
static bool share_spec_again(struct workspace *ws, const struct node *tie, struct node *copy)
{
    char target[PATH_MAX];
    if (!ends_with(tie->target, DATA_SUFFIX))
        return true;
    int stem = (int)(strlen(tie->target) - strlen(DATA_SUFFIX));
    if (!path_format(target, "%.*s" SPEC_SUFFIX, stem, tie->target))
        return false;
    struct node *link = replace_node(ws, copy, NODE_LINK, target);
    if (!link)
        return false;
    link->mode = tie->mode;
    link->mtime = tie->mtime;
    return true;
}

bool links_match_spec(struct workspace *ws, const struct node *data)
{
    struct node *file =
        node_role(ws, data) == ROLE_DATA ? node_sibling(ws, data, SPEC_SUFFIX) : NULL;
    if (!file || file->kind == data->kind)
        return true;
    return data->kind == NODE_FILE ? copy_shared_spec(ws, file)
                                   : !node_is_made_spec(file) || share_spec_again(ws, data, file);
}

bool fail_as_half_untied(const struct node *data, const struct node *link,
                         const struct node *shared)
{
    return FAIL(EINVAL,
                "%s is untied, but %s is still a symlink to %s; commit first, or replace it with "
                "`cp --remove-destination`",
                data->name, link->name, shared->name);
}
