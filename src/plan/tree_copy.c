#include "plan/internal.h"

#include "arch/config.h"
#include "draft/metadata_file.h"
#include "draft/roles.h"

static bool add_slot(struct tree_copy *copy, struct plan *plan, const struct draft *draft,
                     const struct node *node)
{
    if (!VEC_RESERVE(&copy->slots, 1))
        return false;
    expr_seal(node->face.bytes);
    return slot_capture(&copy->slots.items[copy->slots.count++], draft, node, &plan->arena);
}

static bool add_tie(struct tree_copy *copy, struct plan *plan, const struct draft *draft,
                    struct node *link)
{
    const struct node *target = tree_follow(&draft->tree, link);
    struct copied_tie tie = {node_path(link, &plan->arena)};
    if (!tie.path || !VEC_RESERVE(&copy->ties, 1))
        return false;
    if (target && node_role(draft, target) == ROLE_DATA &&
        !(tie.data_path = node_path(target, &plan->arena)))
        return false;
    tie.face = face_copy(&link->face);
    copy->ties.items[copy->ties.count++] = tie;
    return true;
}

static bool blame(struct plan *plan, const struct node *node)
{
    const char *path = node_path(node, &plan->arena);
    return path && plan_blame(plan, path);
}

static bool check_spec_file(struct plan *plan, const struct draft *draft, const struct node *node)
{
    if (node->face.kind == FACE_LINK || face_is_untouched_spec(&node->face))
        return true;
    const struct node *data = tree_sibling(&draft->tree, node, DATA_SUFFIX);
    if (node_is(data, FACE_FILE))
        return true;
    if (data)
        error_set(EINVAL, "a tie shares the dtype and shape of its tensor; remove this file, or "
                          "untie with `cp --remove-destination`");
    else if (is_config_name(node->name))
        error_set(
            EINVAL,
            "here a .json file describes a tensor; the model's own %s is in " COMPANIONS_FOLDER
            "/, so move this file there, or remove it",
            node->name);
    else
        error_set(EINVAL,
                  "it is new or edited, but has no %.*s" DATA_SUFFIX
                  " beside it; add that, or remove this file",
                  stem_length(node->name), node->name);
    return blame(plan, node);
}

static bool check_view_input(struct plan *plan, const struct node *node)
{
    if (node->face.kind != FACE_FILE || face_is_spent_input(&node->face))
        return true;
    if (node->face.nature == NATURE_SPENT_INPUT) {
        error_set(EINVAL, "it may be half written, and so may its tensor; write this file again or "
                          "discard the tensor, or remove this file if the tensor is right");
        return blame(plan, node);
    }
    const char *cause = face_detail(&node->face).note;
    if (expr_is_suspect(node->face.bytes))
        cause = "it may be half written";
    error_set(EINVAL,
              "%s; it has not been read into the tensor, so write this file again or remove it",
              cause ? cause : "it is incomplete or was refused");
    return blame(plan, node);
}

static const char *cover_text(const struct node *cover, struct arena *arena)
{
    AUTO_BUF struct buf text = {0};
    return buf_read_expr(&text, cover->face.bytes) ? arena_strdup(arena, text.data) : NULL;
}

/* `node` is a written file, or the cover of one that may not be. */
static bool add_file(struct plan *plan, const struct draft *draft, const struct node *node,
                     const char *top)
{
    const char *path = node_path(node, &plan->arena);
    if (!path)
        return false;
    struct planned_file file = {path + strlen(top) + 1};
    file.shown_as = arena_printf(&plan->arena, COMPANIONS_FOLDER "/%s", file.path);
    const char *cover_path = arena_printf(&plan->arena, COVERS_FOLDER "/%s", file.path);
    if (!file.shown_as || !cover_path || !VEC_RESERVE(&plan->files, 1))
        return false;
    const struct node *written = draft_find(draft, file.shown_as);
    const struct node *cover = draft_find(draft, cover_path);
    if (node_is(written, FACE_FILE) && node != written)
        return true;
    if (node_is(cover, FACE_FILE) && !(file.was = cover_text(cover, &plan->arena)))
        return false;
    if (node == written) {
        expr_seal(node->face.bytes);
        file.bytes = expr_ref(node->face.bytes);
        file.mode = node->face.mode;
    }
    plan->files.items[plan->files.count++] = file;
    return true;
}

static bool add_node(struct tree_copy *copy, struct plan *plan, const struct draft *draft,
                     struct node *node)
{
    const char *path;
    if (node->face.kind == FACE_FOLDER) {
        copy->has_folders = true;
        return true;
    }
    switch (node_role(draft, node)) {
    case ROLE_DATA:
        return node->face.kind == FACE_LINK ? add_tie(copy, plan, draft, node)
                                            : add_slot(copy, plan, draft, node);
    case ROLE_SPEC:
        return check_spec_file(plan, draft, node);
    case ROLE_SCRATCH:
        return (path = node_path(node, &plan->arena)) && VEC_PUSH(&plan->scratch, path);
    case ROLE_VIEW_INPUT:
        return check_view_input(plan, node);
    case ROLE_COMPANION:
        return add_file(plan, draft, node, COMPANIONS_FOLDER);
    case ROLE_COVER:
        return str_eq(node->name, FOLDER_COVER) || add_file(plan, draft, node, COVERS_FOLDER);
    case ROLE_METADATA:
        break;
    }
    return true;
}

static bool add_metadata_files(struct tree_copy *copy, const struct draft *draft)
{
    if (!VEC_RESERVE(&copy->metadata, component_count(draft->source)))
        return false;
    for (size_t i = 0; i < component_count(draft->source); i++) {
        const struct node *file = draft_find(draft, metadata_path(draft->source, i).text);
        struct face face = file ? face_copy(&file->face) : NO_FACE;
        expr_seal(expr_hold(face.bytes));
        copy->metadata.items[copy->metadata.count++] = face;
    }
    return true;
}

bool tree_copy_take(struct tree_copy *copy, struct plan *plan, struct draft *draft)
{
    *copy = (struct tree_copy){.has_folders = draft->nested};
    lock_shared(&draft->guard);
    plan->source = source_ref(draft->source);
    plan->generation = draft->generation;
    bool ok = add_metadata_files(copy, draft);
    TREE_EACH (node, &draft->tree)
        ok = ok && add_node(copy, plan, draft, node);
    lock_leave(&draft->guard);
    plan_sort_files(plan);
    return ok;
}

bool plan_of_companions(struct plan *plan, struct draft *draft)
{
    struct tree_copy unused = {0}; /* nothing below the views' folder is a tensor */
    bool ok = true;
    lock_shared(&draft->guard);
    *plan = (struct plan){source_ref(draft->source), draft->generation};
    struct node *views = draft_find(draft, VIEWS_FOLDER);
    SUBTREE_EACH (node, views)
        ok = ok && add_node(&unused, plan, draft, node);
    lock_leave(&draft->guard);
    plan_sort_files(plan);
    return ok;
}

void tree_copy_free(struct tree_copy *copy)
{
    VEC_EACH (slot, &copy->slots)
        slot_release(slot);
    VEC_EACH (tie, &copy->ties)
        face_release(&tie->face);
    VEC_EACH (file, &copy->metadata) {
        expr_release(file->bytes);
        face_release(file);
    }
    free(copy->metadata.items);
    free(copy->slots.items);
    free(copy->ties.items);
}
