/* The step beyond folding: the many lines of one change become a single one. */
#include "base/map.h"
#include "listing/rows.h"

enum { MOST_LINES_OF_A_CHANGE = 5 };

/* The folds that have one detail. All their names begin and end as that of the first does. */
struct change {
    size_t lines, names;
    size_t start, ending;
};

static void narrow(struct change *change, const char *first, const char *name)
{
    size_t length = strlen(name), first_length = strlen(first), start = 0, ending = 0;
    while (start < change->start && first[start] == name[start])
        start++;
    while (ending < change->ending && start + ending < min_u64(length, first_length) &&
           first[first_length - ending - 1] == name[length - ending - 1])
        ending++;
    change->start = start;
    change->ending = ending;
}

/* A pattern keeps only whole words of the name, and whole braces. */
static const char *describe(const struct change *change, struct fold_entry first,
                            const char *things, struct arena *arena)
{
    const char *name = first.name, *ending = NULL;
    size_t length = strlen(name), start = 0;
    bool in_braces = false;
    for (size_t at = 0; at < length; at++) {
        in_braces = name[at] == '{' || (in_braces && name[at] != '}');
        if (in_braces || !strchr("./_", name[at]))
            continue;
        if (at < change->start)
            start = at + 1;
        else if (!ending && at >= length - change->ending)
            ending = name + at;
    }
    if (start && !first.to)
        return arena_printf(arena, "%zu %s among %.*s*%s", change->names, things, (int)start, name,
                            ending ? ending : "");
    if (first.detail)
        return arena_printf(arena, "%zu %s", change->names, things);
    return arena_printf(arena, "%zu %s, such as %s", change->names, things, name);
}

/* Renames are one change if they put the same text in the place of the same other. */
static const char *key_of(struct fold_entry entry, struct arena *arena)
{
    if (!entry.to)
        return entry.detail ? entry.detail : "";
    struct change same = {.start = strlen(entry.name), .ending = strlen(entry.name)};
    narrow(&same, entry.name, entry.to);
    int cut = (int)(same.start + same.ending);
    return arena_printf(arena, "%.*s -> %.*s", (int)strlen(entry.name) - cut,
                        entry.name + same.start, (int)strlen(entry.to) - cut,
                        entry.to + same.start);
}

bool rows_gather(struct rows *rows, const char *things)
{
    AUTO_MAP struct map firsts = {0};
    struct fold *folds = rows->folds.items;
    size_t count = rows->folds.count, kept = 0;
    AUTO_FREE struct change *changes = mem_zeroed(count, sizeof *changes);
    AUTO_FREE size_t *first_of = mem_zeroed(count, sizeof *first_of);
    if (!changes || !first_of)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct fold_entry text = folds[i].text;
        const char *key = key_of(text, &rows->arena);
        uint32_t earlier;
        if (!key || !map_add(&firsts, key, i, &earlier))
            return false;
        first_of[i] = earlier == NOT_FOUND ? i : earlier;
        struct change *change = &changes[first_of[i]];
        if (earlier == NOT_FOUND)
            change->start = change->ending = strlen(text.name);
        else
            narrow(change, folds[earlier].text.name, text.name);
        change->lines++;
        change->names += folds[i].count;
    }
    for (size_t i = 0; i < count; i++) {
        const struct change *change = &changes[first_of[i]];
        bool is_gathered = change->lines > MOST_LINES_OF_A_CHANGE;
        if (is_gathered && first_of[i] != i)
            continue;
        if (is_gathered &&
            !(folds[i].text.name = describe(change, folds[i].text, things, &rows->arena)))
            return false;
        folds[kept++] = folds[i];
    }
    rows->folds.count = kept;
    return true;
}
