/*
 * A tensor that every layer has alike, such as a causal mask, seems to stay when the layers are
 * renumbered. It counts as moved along if that makes the move of its layer whole.
 */
#include "model/moved.h"

struct search {
    const struct model *before, *after;
    tensor_list by_name;           /* all of `before`, sorted */
    bool *is_taken;                /* for each tensor of `after` */
    const struct tensor **went_to; /* for each tensor of `before` */
    struct map tried;              /* the starts of names */
    struct buf name;
    struct arena arena;
};

static void search_free(struct search *search)
{
    free(search->by_name.items);
    free(search->is_taken);
    free(search->went_to);
    map_free(&search->tried);
    buf_free(&search->name);
    arena_free(&search->arena);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(const struct tensor *const *)left)->name,
                  (*(const struct tensor *const *)right)->name);
}

static size_t first_with_stem(const tensor_list *sorted, const char *stem)
{
    size_t low = 0, high = sorted->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(sorted->items[middle]->name, stem) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void mark(struct search *search, const moved_tensors *moved, size_t first)
{
    for (size_t i = first; i < moved->count; i++) {
        const struct moved_tensor *move = &moved->items[i];
        search->went_to[model_position(search->before, move->before)] = move->after;
        search->is_taken[model_position(search->after, move->after)] = true;
    }
}

/* `*follows` says whether the tensor has gone to `search->name`, or could have. */
static bool try_one(struct search *search, moved_tensors *moved, const struct tensor *tensor,
                    bool *follows)
{
    const struct tensor *known = search->went_to[model_position(search->before, tensor)];
    const struct tensor *target = model_find(search->after, search->name.data);
    *follows = target && known == target;
    if (!target || known || search->is_taken[model_position(search->after, target)])
        return true;
    size_t count = moved->count;
    if (!moved_add_if_equal(moved, tensor, target))
        return false;
    *follows = moved->count > count;
    return true;
}

static bool complete(struct search *search, moved_tensors *moved, struct moved_tensor lead)
{
    struct stems stems = stems_of_move(lead.before->name, lead.after->name);
    uint32_t earlier;
    if (!lead.before->name[stems.from])
        return true;
    const char *stem = arena_copy(&search->arena, lead.before->name, stems.from);
    if (!stem || !map_add(&search->tried, stem, 0, &earlier))
        return false;
    if (earlier != NOT_FOUND)
        return true;
    size_t first_new = moved->count;
    bool follows = true;
    for (size_t i = first_with_stem(&search->by_name, stem); follows && i < search->by_name.count;
         i++) {
        const struct tensor *tensor = search->by_name.items[i];
        if (!starts_with(tensor->name, stem))
            break;
        buf_truncate(&search->name, 0);
        buf_add(&search->name, lead.after->name, stems.to);
        buf_str(&search->name, tensor->name + stems.from);
        if (!buf_ok(&search->name) || !try_one(search, moved, tensor, &follows))
            return false;
    }
    if (!follows)
        moved->count = first_new;
    mark(search, moved, first_new);
    return true;
}

bool find_moved_along(moved_tensors *moved, const struct model *before, const struct model *after)
{
    CLEANUP(search_free) struct search search = {before, after};
    if (!moved->count)
        return true;
    search.is_taken = mem_zeroed(after->tensors.count, sizeof *search.is_taken);
    search.went_to = mem_zeroed(before->tensors.count, sizeof(struct tensor *));
    if (!search.is_taken || !search.went_to)
        return false;
    VEC_EACH (tensor, &before->tensors)
        if (!VEC_PUSH(&search.by_name, tensor))
            return false;
    VEC_SORT(&search.by_name, compare_names);
    mark(&search, moved, 0);
    for (size_t i = 0, leads = moved->count; i < leads; i++)
        if (!complete(&search, moved, moved->items[i]))
            return false;
    return true;
}
