#include "draft/summary.h"

#include "draft/roles.h"

enum deed { REMOVED, RENAMED, ADDED, CHANGED, WRITTEN, DEEDS };

struct tally {
    size_t count;
    const char *first, *first_to;
};

/* A NAME.bin that came or went. */
struct mover {
    const char *path;
    const struct face *face;
    bool came;
};

struct comparison {
    const struct memo *before;
    const struct draft *draft;
    struct tally tallies[DEEDS];
    VEC(struct mover) movers;
    struct arena arena;
};

static void tally(struct comparison *comparison, enum deed deed, const char *path, const char *to)
{
    struct tally *tally = &comparison->tallies[deed];
    if (!tally->count++) {
        tally->first = path;
        tally->first_to = to;
    }
}

static bool is_present(const struct face *face)
{
    return face->kind == FACE_FILE || face->kind == FACE_LINK;
}

/* A cover that came alone is a companion that went. */
static bool compare_cover(struct comparison *comparison, const char *path, const struct face *now)
{
    const char *file =
        arena_printf(&comparison->arena, COMPANIONS_FOLDER "%s", path + strlen(COVERS_FOLDER));
    if (!file)
        return false;
    if (is_present(now) && !draft_find(comparison->draft, file) && *path_name(path) != '.')
        tally(comparison, REMOVED, file, NULL);
    return true;
}

static bool compare_path(struct comparison *comparison, const struct memo_entry *entry)
{
    const struct node *node = draft_find(comparison->draft, entry->path);
    const struct face *before = &entry->face, *now = node ? &node->face : &NO_FACE;
    enum role role = path_role(entry->path, draft_naming(comparison->draft));
    if (role == ROLE_SCRATCH || face_equal(before, now) || now->nature == NATURE_SPENT_INPUT)
        return true;
    if (role == ROLE_COVER)
        return compare_cover(comparison, entry->path, now);
    if (role == ROLE_COMPANION && !is_present(before) && !is_present(now))
        return true;
    /* A tie that only followed its tensor is no news. */
    if (before->kind == FACE_LINK && now->kind == FACE_LINK && before->origin == now->origin &&
        before->origin != NO_ORIGIN)
        return true;
    if (role == ROLE_DATA && is_present(before) != is_present(now))
        return VEC_PUSH(
            &comparison->movers,
            (struct mover){entry->path, is_present(now) ? now : before, is_present(now)});
    if (role == ROLE_SPEC) {
        const char *data = sibling_path(entry->path, DATA_SUFFIX, &comparison->arena);
        if (!data)
            return false;
        if (memo_has(comparison->before, data))
            return true;
    }
    if ((role == ROLE_VIEW_INPUT || role == ROLE_COMPANION) && is_present(now))
        tally(comparison, WRITTEN, entry->path, NULL);
    else
        tally(comparison, is_present(now) ? CHANGED : REMOVED, entry->path, NULL);
    return true;
}

static int compare_faces(const struct face *a, const struct face *b)
{
    if (a->origin != b->origin)
        return compare_u64(a->origin, b->origin);
    if (a->kind != b->kind)
        return compare_u64(a->kind, b->kind);
    if (!a->bytes || !b->bytes)
        return compare_u64(a->bytes != NULL, b->bytes != NULL);
    return compare_u64(a->bytes->serial, b->bytes->serial);
}

static int compare_movers(const void *left, const void *right)
{
    const struct mover *a = left, *b = right;
    int order = compare_faces(a->face, b->face);
    return order ? order : a->came - b->came;
}

/* A file that went, and one with the same bytes that came, make a rename. */
static void tally_movers(struct comparison *comparison)
{
    VEC_SORT(&comparison->movers, compare_movers);
    const struct mover *movers = comparison->movers.items;
    for (size_t i = 0, count = comparison->movers.count; i < count; i++) {
        bool renamed = i + 1 < count && !movers[i].came && movers[i + 1].came &&
                       compare_faces(movers[i].face, movers[i + 1].face) == 0;
        if (renamed)
            tally(comparison, RENAMED, movers[i].path, movers[i + 1].path);
        else
            tally(comparison, movers[i].came ? ADDED : REMOVED, movers[i].path, NULL);
        i += renamed;
    }
}

/* A NAME.bin stands for its tensor, and any other file for itself. */
static void add_subject(struct buf *out, const char *path, const struct source *source)
{
    if (ends_with(path, DATA_SUFFIX) && !path_within(path, COMPANIONS_FOLDER))
        buf_tensor_name(out, path, (size_t)stem_length(path), source);
    else
        buf_str(out, path);
}

static void add_tallies(struct buf *out, const struct tally *tallies, const struct source *source)
{
    static const char *const verbs[DEEDS] = {"removed", "renamed", "added", "changed", "wrote"};
    size_t start = out->length;
    for (enum deed deed = 0; deed < DEEDS; deed++) {
        const struct tally *tally = &tallies[deed];
        if (!tally->count)
            continue;
        buf_printf(out, "%s%s ", out->length > start ? "; " : "", verbs[deed]);
        add_subject(out, tally->first, source);
        if (tally->first_to) {
            buf_str(out, " to ");
            add_subject(out, tally->first_to, source);
        }
        if (tally->count > 1)
            buf_printf(out, " and %zu more", tally->count - 1);
    }
    if (out->length == start)
        buf_str(out, "left the model as it was");
}

void buf_summary(struct buf *out, const struct memo *before, const struct draft *draft)
{
    struct comparison comparison = {before, draft};
    VEC_EACH (entry, &before->entries)
        out->failed |= !compare_path(&comparison, entry);
    tally_movers(&comparison);
    add_tallies(out, comparison.tallies, draft->source);
    free(comparison.movers.items);
    arena_free(&comparison.arena);
}
