#include "listing/moves.h"

#include "model/moved.h"

/* A name, and how it changes: its first `stem` bytes become the first `to_stem` bytes of `to`. */
struct move {
    const char *name, *to; /* `to` is NULL if it stays, or is removed */
    size_t stem, to_stem;
    bool stays;
};
typedef VEC(struct move) move_list;

static struct move describe(const char *name, const char *to)
{
    if (!to)
        return (struct move){name};
    struct stems stems = stems_of_move(name, to);
    return (struct move){name, to, stems.from, stems.to};
}

static bool is_same_move(const struct move *a, const struct move *b)
{
    if (a->stays || b->stays)
        return false;
    if (!a->to || !b->to)
        return !a->to && !b->to;
    if (a->stem != b->stem || a->to_stem != b->to_stem)
        return false;
    return memcmp(a->name, b->name, a->stem) == 0 && memcmp(a->to, b->to, a->to_stem) == 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct move *)left)->name, ((const struct move *)right)->name);
}

static bool list_all(move_list *all, const struct rows *moves, const string_list *names)
{
    AUTO_MAP struct map moved = {0};
    VEC_EACH (row, &moves->folds)
        if (!map_add(&moved, row->text.name, 0, NULL) ||
            !VEC_PUSH(all, describe(row->text.name, row->text.to)))
            return false;
    VEC_EACH (name, names) {
        struct move staying = {*name, .stays = true};
        if (map_get(&moved, *name) == NOT_FOUND && !VEC_PUSH(all, staying))
            return false;
    }
    VEC_SORT(all, compare_names);
    return true;
}

/* The length of the shortest start of `name` that `other`, if there is one, does not have. */
static size_t telling_length(const char *name, const struct move *other)
{
    size_t shared = 0;
    if (!other)
        return 0;
    while (name[shared] && name[shared] == other->name[shared])
        shared++;
    return shared + (name[shared] != '\0');
}

/* Sorted names that move in one way, between the two that do not. */
struct stretch {
    const struct move *first, *end;
    const struct move *before, *after; /* NULL at the ends of the list */
};

static size_t pattern_length(const struct move *move, const struct stretch *stretch)
{
    size_t length = (size_t)max_u64(telling_length(move->name, stretch->before),
                                    telling_length(move->name, stretch->after));
    length = (size_t)max_u64(length, move->stem);
    while (move->name[length] && !starts_name_part(move->name, length))
        length++;
    return length;
}

static const char *pattern_of(const char *name, size_t length, struct rows *rows)
{
    char *pattern = arena_copy(&rows->arena, name, length + 1);
    if (!pattern) {
        rows->failed = true;
        return name;
    }
    pattern[length] = '*';
    return pattern;
}

static void add_stretch(struct rows *rows, const struct stretch *stretch)
{
    for (const struct move *move = stretch->first, *next; move < stretch->end; move = next) {
        size_t length = pattern_length(move, stretch);
        next = move + 1;
        while (move->name[length] && next < stretch->end &&
               strncmp(next->name, move->name, length) == 0)
            next++;
        struct fold_entry entry = {move->name, move->to};
        if (next - move > 1) {
            entry.name = pattern_of(move->name, length, rows);
            if (move->to)
                entry.to = pattern_of(move->to, length - move->stem + move->to_stem, rows);
        }
        rows->failed |= !VEC_PUSH(&rows->folds, (struct fold){entry, (size_t)(next - move)});
    }
}

void buf_moves_among(struct buf *out, struct row_style style, struct rows *moves,
                     const string_list *names)
{
    if (!style.fold || !moves->folds.count) {
        buf_rows(out, style, moves);
        return;
    }
    move_list all = {0};
    struct rows patterns = {.failed = moves->failed || !list_all(&all, moves, names)};
    for (size_t first = 0, end; first < all.count; first = end) {
        const struct move *items = all.items;
        end = first + 1;
        while (end < all.count && is_same_move(&items[first], &items[end]))
            end++;
        struct stretch stretch = {items + first, items + end, first ? items + first - 1 : NULL,
                                  end < all.count ? items + end : NULL};
        if (!items[first].stays)
            add_stretch(&patterns, &stretch);
    }
    buf_rows(out, style, &patterns);
    free(all.items);
    rows_free(moves);
}

void buf_moves(struct buf *out, struct row_style style, struct rows *moves,
               const struct model *model)
{
    string_list names = {0};
    if (style.fold && moves->folds.count)
        VEC_EACH (tensor, &model->tensors)
            moves->failed |= !VEC_PUSH(&names, tensor->name);
    buf_moves_among(out, style, moves, &names);
    free(names.items);
}
