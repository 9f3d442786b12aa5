#include "draft/draft.h"

#include "base/clock.h"

bool draft_init(struct draft *draft, bool nested)
{
    *draft = (struct draft){.nested = nested};
    guard_init(&draft->guard);
    return tree_init(&draft->tree);
}

void draft_free(struct draft *draft)
{
    if (draft->tree.root) {
        TREE_EACH (node, &draft->tree) {
            face_remove_use(&node->face, USE_SHOWN);
            if (node->face.kind == FACE_LINK)
                link_index_remove(&draft->links, node);
        }
    }
    tree_free(&draft->tree);
    source_unref(draft->source);
    VEC_EACH (stale, &draft->stale)
        free(stale->name);
    free(draft->stale.items);
    guard_destroy(&draft->guard);
}

void draft_lock(struct draft *draft)
{
    lock_exclusive(&draft->guard);
}

void draft_unlock(struct draft *draft)
{
    assert(thread_has_lock_exclusively());
    __typeof__(draft->retired) retired = draft->retired;
    memset(&draft->retired, 0, sizeof draft->retired);
    lock_leave(&draft->guard);
    VEC_EACH (held, &retired)
        expr_release(*held);
    free(retired.items);
}

void draft_retire(struct draft *draft, struct expr *held)
{
    assert(thread_has_lock_exclusively());
    struct error kept = *last_error();
    if (!VEC_PUSH(&draft->retired, held))
        expr_release(held);
    *last_error() = kept;
}

void draft_count_edit(struct draft *draft, enum reach reach)
{
    assert(thread_has_lock_exclusively());
    if (reach == REACH_NONE)
        return;
    draft->generation++;
    draft->weights_generation += reach == REACH_WEIGHTS;
    draft->edited_at = clock_now();
}

stale_list draft_take_stale(struct draft *draft)
{
    draft_lock(draft);
    stale_list stale = draft->stale;
    draft->stale = (stale_list){0};
    draft_unlock(draft);
    return stale;
}

struct node *draft_find(const struct draft *draft, const char *path)
{
    assert(thread_may_read_tree());
    return tree_find(&draft->tree, draft->tree.root, path);
}

static bool file_size(const struct draft *draft, const struct face *face, uint64_t *size)
{
    AUTO_BUF struct buf text = {0};
    if (face->bytes) {
        *size = expr_size(face->bytes);
    } else if (face->nature == NATURE_TENSOR) {
        *size = face_origin(face, draft->source)->size;
    } else if (face->nature == NATURE_METADATA && !source_is_pipeline(draft->source)) {
        *size = draft->metadata_size;
    } else {
        buf_untouched_file(&text, face, draft->source);
        *size = text.length;
    }
    return !text.failed || FAIL(ENOMEM, "out of memory");
}

bool draft_node_size(const struct draft *draft, const struct node *node, uint64_t *size)
{
    assert(thread_may_read_tree());
    *size = 0;
    if (node->face.kind == FACE_FOLDER)
        return true;
    if (node->parent && node->face.kind == FACE_FILE)
        return file_size(draft, &node->face, size);
    if (node->parent)
        *size = strlen(node->face.detail->target);
    else if (node->face.kind == FACE_FILE && node->open)
        *size = expr_size(node->open->bytes);
    else
        return FAIL_CODE(ESTALE);
    return true;
}

bool draft_check_room(const struct draft *draft, const char *name)
{
    static const char *const suffixes[] = {DATA_SUFFIX, SPEC_SUFFIX};
    assert(thread_may_read_tree());
    AUTO_BUF struct buf path = {0};
    buf_tensor_path(&path, name, draft_naming(draft));
    if (!buf_ok(&path) || !component_check_member(draft->source, name))
        return false;
    size_t stem = path.length, leaf = 0;
    const struct node *folder = draft->tree.root;
    for (char *slash; (slash = strchr(path.data + leaf, '/'));) {
        *slash = '\0';
        if (!(folder = tree_child(&draft->tree, folder, path.data + leaf)))
            return true;
        if (folder->face.kind != FACE_FOLDER)
            return FAIL(EINVAL, "the file %s is where a folder for \"%s\" must go; rename it",
                        path.data, name);
        *slash = '/';
        leaf = (size_t)(slash - path.data) + 1;
    }
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        buf_truncate(&path, stem);
        buf_str(&path, suffixes[i]);
        if (!buf_ok(&path))
            return false;
        if (node_is(tree_child(&draft->tree, folder, path.data + leaf), FACE_FOLDER))
            return FAIL(EINVAL, "the folder %s is where a file of \"%s\" must go; rename it",
                        path.data, name);
    }
    return true;
}
