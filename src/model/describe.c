#include "model/describe.h"

#include "base/text.h"
#include "format/entry.h"

bool describe_check_whole(const struct node *node)
{
    return !node_is_edited(node) || !content_is_suspect(node->content) ||
           FAIL(EINVAL, "it may be half written: it was open for writing or not yet synced at a "
                        "crash, or a write to it failed; write it again, or `touch` it if it is "
                        "right as it is");
}

static bool check_name(const char *name)
{
    if (!utf8_valid(name))
        return FAIL(EINVAL, "a tensor's name must be valid UTF-8");
    return !str_eq(name, METADATA_KEY) || FAIL(EINVAL, "a tensor cannot be named " METADATA_KEY);
}

const char *describe_name(const struct workspace *ws, const struct node *node, struct arena *arena)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf name = {0};
    buf_node_path(&path, node);
    if (!buf_ok(&path))
        return NULL;
    /* A view's files have the paths of the tensors below its own folder. */
    const char *start = path.data;
    if (node_role(ws, node) == ROLE_VIEW_INPUT)
        start = strchr(start + sizeof VIEWS_FOLDER, '/') + 1;
    buf_tensor_name(&name, start, (size_t)(strrchr(start, '.') - start));
    if (!buf_ok(&name))
        return NULL;
    const struct tensor *origin = node_origin(ws, node);
    if (origin && str_eq(origin->name, name.data))
        return origin->name;
    return check_name(name.data) ? arena_strdup(arena, name.data) : NULL;
}

static bool is_stand_in_for(const struct node *node, const char *name)
{
    AUTO_BUF struct buf path = {0};
    if (name)
        buf_tensor_path(&path, name, false);
    buf_str(&path, DATA_SUFFIX);
    return name && !path.failed && str_eq(path.data, node->name);
}

static bool find_name(const struct workspace *ws, const struct node *data, const char *true_name,
                      struct description *found, struct arena *arena)
{
    found->culprit = data;
    if (!path_is_stand_in(data->name, (size_t)stem_of(data)))
        return (found->name = describe_name(ws, data, arena));
    const struct tensor *origin = node_origin(ws, data);
    if (data->parent == ws->tree.root && is_stand_in_for(data, true_name))
        found->name = true_name;
    else if (data->parent == ws->tree.root && origin && is_stand_in_for(data, origin->name))
        found->name = origin->name;
    return found->name ||
           FAIL(EINVAL, "its name is a stand-in, but not for the \"name\" in its " SPEC_SUFFIX
                        " file; give both files a name of your own");
}

static bool read_spec(const struct workspace *ws, const struct node *file, struct entry *entry,
                      struct arena *arena)
{
    AUTO_BUF struct buf text = {0};
    return describe_check_whole(file) && node_read_text(ws, file, &text) &&
           entry_read_file(entry, text.data, text.length, name_needs_stand_in, arena);
}

/* The NAME.json that came with another tensor must not reinterpret this one unasked. */
static bool check_untouched_spec(const struct node *data, const struct node *file)
{
    if (data->birth != BORN_DATA || data->spec == file->spec ||
        (spec_same_dtype(data->spec, file->spec) && spec_same_shape(data->spec, file->spec)))
        return true;
    return FAIL(
        EINVAL,
        "it is a renamed tensor of %s, but the untouched %s says %s; move its own " SPEC_SUFFIX
        " file along, or remove or rewrite that one",
        spec_label(data->spec).text, file->name, spec_label(file->spec).text);
}

static bool find_spec(const struct workspace *ws, const struct node *data, const char **true_name,
                      struct description *found, struct arena *arena)
{
    /* An untied tensor's NAME.json is still a symlink, which may even dangle by now. */
    const struct node *file = tree_follow(&ws->tree, node_sibling(ws, data, SPEC_SUFFIX));
    if (!file || file->kind != NODE_FILE) {
        found->spec = data->birth == BORN_DATA ? data->spec : NULL;
        return found->spec || FAIL(EINVAL,
                                   "a new tensor needs %.*s" SPEC_SUFFIX
                                   " beside it, such as {\"dtype\": \"F32\", \"shape\": [2, 3]}",
                                   stem_of(data), data->name);
    }
    if (file->birth == BORN_SPEC && !node_is_edited(file)) {
        const struct tensor *origin = node_origin(ws, file);
        *true_name = origin && name_needs_stand_in(origin->name) ? origin->name : NULL;
        found->spec = file->spec;
        return check_untouched_spec(data, file);
    }
    struct entry entry;
    found->culprit = file;
    if (!read_spec(ws, file, &entry, arena))
        return false;
    *true_name = entry.true_name;
    return (found->spec = arena_copy(arena, &entry.spec, sizeof entry.spec));
}

/* Only the source can vouch for an unknown dtype; anywhere else it is more likely a typo. */
static bool size_of_unknown(const struct workspace *ws, const struct node *data,
                            const struct description *found, uint64_t *size)
{
    const struct tensor *known[] = {node_origin(ws, data), source_find(ws->source, found->name)};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i] && spec_same_dtype(&known[i]->spec, found->spec) &&
            spec_same_shape(&known[i]->spec, found->spec)) {
            *size = known[i]->size;
            return true;
        }
    }
    AUTO_BUF struct buf quoted = {0};
    buf_json_string(&quoted, found->spec->dtype->name);
    *size = found->size;
    if (!buf_ok(&quoted))
        return false;
    if (ws->unpacked_dtypes && strstr(ws->unpacked_dtypes, quoted.data))
        return true;
    return FAIL(EINVAL, "\"%.40s\" is not a dtype; expected one such as F32, BF16, I64 or BOOL",
                found->spec->dtype->name);
}

static bool check_size(const struct workspace *ws, const struct node *data,
                       struct description *found)
{
    uint64_t expected;
    const struct node *file = node_sibling(ws, data, SPEC_SUFFIX);
    found->culprit = file ? file : data;
    if (!(found->spec->dtype->id == DTYPE_UNKNOWN ? size_of_unknown(ws, data, found, &expected)
                                                  : spec_size(found->spec, &expected)))
        return false;
    found->culprit = data;
    return found->size == expected || FAIL(EINVAL,
                                           "its size is %" PRIu64 " bytes, but %s needs %" PRIu64
                                           "; change the bytes or the " SPEC_SUFFIX " file",
                                           found->size, spec_label(found->spec).text, expected);
}

bool describe_tensor(const struct workspace *ws, const struct node *data, struct description *found,
                     struct arena *arena)
{
    const char *true_name = NULL;
    *found = (struct description){.culprit = data};
    if (!node_size(ws, data, &found->size))
        return false;
    if (!find_spec(ws, data, &true_name, found, arena)) {
        /* The name is still worth having, to tell a broken tensor from a removed one. */
        struct error cause = *last_error();
        const struct node *culprit = found->culprit;
        if (find_name(ws, data, true_name, found, arena) || last_error()->code == EINVAL)
            *last_error() = cause;
        found->culprit = culprit;
        return false;
    }
    return find_name(ws, data, true_name, found, arena) && describe_check_whole(data) &&
           check_size(ws, data, found);
}
