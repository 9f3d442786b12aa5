#include "model/assign.h"

#include "base/clock.h"
#include "model/journal.h"
#include "model/links.h"
#include "model/nodes.h"
#include "model/staging.h"
#include "tensor/convert.h"

bool assign_check_tensor(const struct workspace *ws, const struct node *data, const char *name)
{
    const struct node *file = node_sibling(ws, data, SPEC_SUFFIX);
    VEC_EACH (link, &ws->tree.links) {
        const struct node *untied = file && tree_follow(&ws->tree, *link) == file
                                        ? node_sibling(ws, *link, DATA_SUFFIX)
                                        : NULL;
        if (untied && untied->kind == NODE_FILE)
            return fail_as_half_untied(untied, *link, file);
    }
    const struct tensor *origin = node_origin(ws, data);
    return !name_needs_stand_in(name) || (origin && str_eq(origin->name, name)) ||
           FAIL(EINVAL, "%s is a new stand-in; commit it first", data->name);
}

static bool spec_file_name(const char *data_name, PATH_OUT(name))
{
    size_t stem = strlen(data_name) - strlen(DATA_SUFFIX);
    return ends_with(data_name, DATA_SUFFIX) && stem + strlen(SPEC_SUFFIX) <= NAME_MAX
               ? path_format(name, "%.*s" SPEC_SUFFIX, (int)stem, data_name)
               : FAIL_CODE(ENAMETOOLONG);
}

static bool check_replaceable(const struct workspace *ws, const struct node *folder,
                              const char *name)
{
    const struct node *node = tree_child(&ws->tree, folder, name);
    if (node && node->kind == NODE_FOLDER)
        return FAIL(EISDIR, "%s is a folder", name);
    return !node || node->kind != NODE_FILE || !node->content || !node->content->writers ||
           FAIL(EBUSY, "%s is still open or mapped for writing; close it first", name);
}

static bool check_pair(const struct workspace *ws, const struct node *folder, const char *name)
{
    char spec_name[PATH_MAX];
    return (tree_holds(&ws->tree, folder) || FAIL_CODE(ENOENT)) &&
           spec_file_name(name, spec_name) && check_replaceable(ws, folder, name) &&
           check_replaceable(ws, folder, spec_name);
}

/* Drops what a file held, and leaves it in the tree, empty-handed, for new bytes. */
static struct node *clear_file(struct workspace *ws, struct node *folder, const char *name,
                               bool renew)
{
    struct node *node = tree_child(&ws->tree, folder, name);
    struct content *old = node && node->kind == NODE_FILE ? node->content : NULL;
    uint32_t origin = node && node->birth == BORN_DATA ? node->origin : NOT_FOUND;
    uint16_t mode = node && node->kind == NODE_FILE ? node->mode : 0644;
    staging_drop(old);
    if (old && old->dropped && !ws->replaying)
        staging_reclaim(old);
    if (node && (renew || node->kind != NODE_FILE)) {
        workspace_remove_node(ws, node);
        node = NULL;
    }
    if (!node && !(node = tree_add(&ws->tree, folder, name, NODE_FILE, NULL)))
        return NULL;
    node->origin = origin;
    node->mode = mode;
    node->mtime = clock_now();
    node->changes++;
    return node;
}

static bool set_spec_file(struct workspace *ws, struct node *data, const struct spec *spec,
                          bool renew)
{
    char name[PATH_MAX];
    struct node *file = node_sibling(ws, data, SPEC_SUFFIX);
    if (file && file->birth == BORN_SPEC && !node_is_edited(file) && spec_equal(file->spec, spec)) {
        data->spec = file->spec;
        return true;
    }
    if (!(data->spec = spec_copy(spec, &ws->specs)) || !spec_file_name(data->name, name) ||
        !(file = clear_file(ws, data->parent, name, renew)))
        return false;
    file->birth = BORN_SPEC;
    file->spec = data->spec;
    file->origin = data->origin;
    return node_replace_content(ws, file, NULL);
}

/* Takes over `content`. */
static struct node *set_tensor(struct workspace *ws, struct node *folder, const char *name,
                               struct content *content, const struct spec *spec, bool renew)
{
    struct node *data = content ? clear_file(ws, folder, name, renew) : NULL;
    workspace_note_change(ws);
    if (!data)
        content_unref(content);
    else if (node_replace_content(ws, data, content) && set_spec_file(ws, data, spec, renew))
        data->birth = BORN_DATA;
    else
        data = NULL;
    if (!data)
        workspace_freeze(ws);
    return data;
}

struct node *assign_cast(struct workspace *ws, struct node *data, const struct spec *from,
                         const struct dtype *to)
{
    char name[PATH_MAX];
    struct spec spec = *from;
    uint64_t size, old_size, expected;
    spec.dtype = to;
    if (!node_size(ws, data, &old_size) || !spec_size(from, &expected) ||
        !spec_size(&spec, &size) ||
        !(data->kind == NODE_FILE && old_size == expected && convert_is_castable(from->dtype) &&
                  convert_is_castable(to)
              ? check_pair(ws, data->parent, data->name)
              : FAIL(EINVAL, "%s cannot be cast", data->name)) ||
        !path_copy(name, data->name))
        return NULL;
    AUTO_BUF struct buf record = journal_start("cast", data->parent, name);
    record_number(&record, ws->last_content_id + 1);
    journal_add_spec(&record, from);
    record_word(&record, to->name);
    if (!journal_write(ws, &record))
        return NULL;

    struct content *uncast = node_content(ws, data), *content = NULL;
    if (uncast && (content = content_new(
                       (struct base){.uncast = uncast, .from = from->dtype, .to = to}, size))) {
        uncast->covered = true;
        journal_give_id(ws, content);
    }
    content_unref(uncast);
    return set_tensor(ws, data->parent, name, content, &spec, true);
}

struct node *assign_bytes(struct workspace *ws, struct node *work, struct node *folder,
                          const char *name, const struct spec *spec)
{
    if (!(work->parent && node_is_edited(work) && !work->opens ? check_pair(ws, folder, name)
                                                               : FAIL_CODE(ESTALE)))
        return NULL;
    AUTO_BUF struct buf record = journal_start("assign", work->parent, work->name);
    journal_add_path(&record, folder, name);
    journal_add_spec(&record, spec);
    if (!journal_write(ws, &record))
        return NULL;
    struct content *content = work->content;
    work->content = NULL;
    workspace_remove_node(ws, work);
    return set_tensor(ws, folder, name, content, spec, false);
}
