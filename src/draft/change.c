#include "draft/change.h"

#include "base/clock.h"
#include "draft/roles.h"

static void add_effect(struct change *change, struct effect effect)
{
    if (change->failed)
        return;
    effect.path = effect.path ? arena_strdup(&change->arena, effect.path) : NULL;
    effect.to = effect.to ? arena_strdup(&change->arena, effect.to) : NULL;
    if (!effect.path || !effect.to || !VEC_RESERVE(&change->effects, 1)) {
        change->failed = true;
        return;
    }
    effect.face = face_copy(&effect.face);
    change->effects.items[change->effects.count++] = effect;
}

void change_set(struct change *change, const char *path, const struct face *face)
{
    add_effect(change, (struct effect){EFFECT_SET, path, "", *face});
}

void change_set_in_place(struct change *change, const char *path, const struct face *face)
{
    add_effect(change, (struct effect){EFFECT_SET, path, "", *face, true});
}

void change_set_with(struct change *change, const char *path, struct face face,
                     const struct detail *fields, bool in_place)
{
    bool is_empty = !fields->spec && !fields->target && !fields->note && !fields->basis;
    /* Without bytes, a component's metadata is known by its key alone. */
    is_empty &= face.bytes || !fields->key;
    AUTO_DETAIL struct detail *detail = is_empty ? NULL : detail_new(fields);
    change->failed |= !is_empty && !detail;
    face.detail = detail;
    add_effect(change, (struct effect){EFFECT_SET, path, "", face, in_place});
}

void change_remove(struct change *change, const char *path)
{
    change_set(change, path, &NO_FACE);
}

void change_move(struct change *change, const char *from, const char *to)
{
    add_effect(change, (struct effect){EFFECT_MOVE, from, to, NO_FACE});
}

void change_mark(struct change *change, enum effect_type undo_or_redo)
{
    add_effect(change, (struct effect){undo_or_redo, "", "", NO_FACE});
}

void change_use_spare(struct change *change, struct node *spare)
{
    if (change->failed || !spare)
        return;
    struct effect *last = &change->effects.items[change->effects.count - 1];
    assert(last->face.kind == FACE_FILE && str_eq(path_name(last->path), spare->name));
    last->spare = spare;
}

void change_touch(struct change *change)
{
    int64_t now = clock_now();
    VEC_EACH (effect, &change->effects)
        if (effect->face.kind == FACE_FILE || effect->face.kind == FACE_LINK)
            effect->face.mtime = now;
}

bool change_ok(const struct change *change)
{
    return !change->failed || FAIL(ENOMEM, "out of memory");
}

void change_free(struct change *change)
{
    VEC_EACH (effect, &change->effects)
        face_release(&effect->face);
    free(change->effects.items);
    arena_free(&change->arena);
    *change = (struct change){0};
}

static enum reach face_reach(const struct draft *draft, const char *path, const struct face *face)
{
    bool has_contents = face->kind == FACE_FILE || face->kind == FACE_LINK;
    return has_contents && !face_is_spent_input(face) ? path_reach(draft, path) : REACH_NONE;
}

static enum reach folder_move_reach(const struct effect *move, const struct draft *draft,
                                    struct node *top)
{
    AUTO_ARENA struct arena arena = {0};
    enum reach reach = draft->nested && top->folder->live ? REACH_COMPANIONS : REACH_NONE;
    if (reach != REACH_NONE && !path_within(move->path, COMPANIONS_FOLDER))
        return REACH_WEIGHTS;
    SUBTREE_EACH (node, top) {
        if (node->face.kind == FACE_FOLDER)
            continue;
        const char *from = node_path(node, &arena);
        const char *to = moved_path(from, move->path, move->to, &arena);
        if (!to)
            return REACH_WEIGHTS;
        reach = wider_reach(reach, wider_reach(path_reach(draft, from), path_reach(draft, to)));
    }
    return reach;
}

static enum reach effect_reach(const struct effect *effect, const struct draft *draft)
{
    struct node *node = draft_find(draft, effect->path);
    enum reach before = node ? face_reach(draft, effect->path, &node->face) : REACH_NONE;
    if (effect->type == EFFECT_SET)
        return wider_reach(before, face_reach(draft, effect->path, &effect->face));
    if (effect->type != EFFECT_MOVE || !node)
        return REACH_WEIGHTS;
    if (node->face.kind == FACE_FOLDER)
        return folder_move_reach(effect, draft, node);
    return wider_reach(before, path_reach(draft, effect->to));
}

enum reach change_reach(const struct change *change, const struct draft *draft)
{
    enum reach reach = REACH_NONE;
    for (size_t i = 0; reach != REACH_WEIGHTS && i < change->effects.count; i++)
        reach = wider_reach(reach, effect_reach(&change->effects.items[i], draft));
    return reach;
}
