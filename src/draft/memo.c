#include "draft/memo.h"

/* An entry, its path, its place in the map, and the expression and detail that it may keep. */
enum { ENTRY_WEIGHT = 512, BYTES_PER_MAP_BYTE = STAGED_BLOCK * 8 };

static uint64_t weight_of(const struct face *face)
{
    const struct staged_file *staged = face->bytes ? face->bytes->staged : NULL;
    return ENTRY_WEIGHT + (staged ? min_u64(staged->limit / BYTES_PER_MAP_BYTE, MIB) : 0);
}

bool memo_has(const struct memo *memo, const char *path)
{
    return map_get(&memo->by_path, path) != NOT_FOUND;
}

bool memo_reserve(struct memo *memo, size_t extra)
{
    return VEC_RESERVE(&memo->entries, extra) && map_reserve(&memo->by_path, extra);
}

bool memo_note(struct memo *memo, const char *path, const struct face *face)
{
    if (memo_has(memo, path))
        return true;
    char *copy = VEC_RESERVE(&memo->entries, 1) ? mem_strdup(path) : NULL;
    if (!copy || !map_add(&memo->by_path, copy, memo->entries.count, NULL)) {
        free(copy);
        return false;
    }
    expr_seal(face->bytes);
    face_add_use(face, USE_KEPT);
    memo->entries.items[memo->entries.count++] = (struct memo_entry){copy, face_copy(face)};
    memo->weight += weight_of(face);
    return true;
}

bool memo_absorb(struct memo *memo, struct memo *later)
{
    VEC_EACH (entry, &later->entries)
        if (!memo_note(memo, entry->path, &entry->face))
            return false;
    memo_free(later);
    return true;
}

bool memo_filter(struct memo *memo,
                 bool (*is_wanted)(const struct memo_entry *entry, const void *context),
                 const void *context)
{
    struct memo kept = {0};
    VEC_EACH (entry, &memo->entries) {
        if (is_wanted(entry, context) && !memo_note(&kept, entry->path, &entry->face)) {
            memo_free(&kept);
            return false;
        }
    }
    memo_free(memo);
    *memo = kept;
    return true;
}

void memo_free(struct memo *memo)
{
    VEC_EACH (entry, &memo->entries) {
        face_remove_use(&entry->face, USE_KEPT);
        face_release(&entry->face);
        free(entry->path);
    }
    free(memo->entries.items);
    map_free(&memo->by_path);
    *memo = (struct memo){0};
}
