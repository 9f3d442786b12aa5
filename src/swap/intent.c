#include "swap/intent.h"

#define INTENT_LIMIT (256 * MIB)

static void add_stamp(struct buf *text, struct stamp stamp)
{
    record_number(text, stamp.size);
    record_number(text, stamp.mtime);
}

/* stfs 0.1.0 knows only "swap", and refuses a note of the others. */
static const char *verb_of(const struct swap *swap)
{
    if (swap->is_linked)
        return "relay";
    if (swap->has_manifest)
        return "trail";
    return swap->is_of_release_1 ? "swap" : "lone";
}

/* The note is one line, so that its checksum makes it all or nothing. */
bool intent_write_to(const struct swap *swap, const char *path, mode_t mode)
{
    AUTO_BUF struct buf text = {0};
    size_t begin = record_begin(&text, verb_of(swap));
    record_number(&text, swap->token);
    record_number(&text, swap->keep);
    record_number(&text, swap->creates);
    add_stamp(&text, swap->old);
    add_stamp(&text, swap->interim);
    add_stamp(&text, swap->new);
    VEC_EACH (file, &swap->files) {
        record_word(&text, file->drop ? "drop" : file->follows ? "follow" : "write");
        record_word(&text, file->name);
    }
    VEC_EACH (folder, &swap->folders) {
        record_word(&text, "folder");
        record_word(&text, *folder);
    }
    record_end(&text, begin);
    return buf_ok(&text) && io_write_new(path, mode, text.data, text.length);
}

bool intent_write(const struct swap *swap)
{
    char path[PATH_MAX];
    swap->stage->names_synced = false;
    if (!stage_path(swap->stage, INTENT, path) || !io_remove(path))
        return false;
    return intent_write_to(swap, path, 0600) && stage_sync_names(swap->stage);
}

bool intent_may_name(const char *name)
{
    return *name != '/' && !str_eq(name, "..") && !starts_with(name, "../") &&
           !strstr(name, "/../") && !ends_with(name, "/..");
}

static bool read_name(struct swap *swap, struct record *record)
{
    const char *kind = record_next_word(record);
    const char *name = arena_strdup(&swap->arena, record_next_word(record));
    if (!name)
        return false;
    record->malformed |= !intent_may_name(name);
    if (str_eq(kind, "folder"))
        return VEC_PUSH(&swap->folders, name);
    struct swap_file file = {name, str_eq(kind, "drop"), str_eq(kind, "follow")};
    return VEC_PUSH(&swap->files, file);
}

static struct stamp next_stamp(struct record *record)
{
    uint64_t size = record_next_number(record);
    return (struct stamp){size, record_next_number(record)};
}

bool intent_read_from(struct swap *swap, const char *path, bool *found)
{
    AUTO_BUF struct buf text = {0};
    struct record record;
    *found = false;
    if (!io_slurp(path, INTENT_LIMIT, &text))
        return last_error()->code == ENOENT;
    if (!text.length || !record_open(&record, text.data, text.length - 1))
        return true;

    swap->token = record_next_number(&record);
    uint64_t keep = record_next_number(&record);
    swap->keep = (enum swap_keep)keep;
    swap->creates = record_next_number(&record);
    swap->old = next_stamp(&record);
    swap->interim = next_stamp(&record);
    swap->new = next_stamp(&record);
    while (record_has_more(&record))
        if (!read_name(swap, &record))
            return false;
    swap->is_linked = str_eq(record.verb, "relay");
    swap->has_manifest = swap->is_linked || str_eq(record.verb, "trail");
    swap->is_of_release_1 = str_eq(record.verb, "swap");
    *found = true;
    bool is_known = str_eq(record.verb, verb_of(swap)) && keep <= KEEP_AS_DAMAGED;
    if (is_known && !record.malformed && swap->files.count)
        return true;
    return FAIL(EINVAL,
                "%s is not a note that this stfs understands; finish the commit with the stfs that "
                "began it",
                path);
}

bool intent_read(struct swap *swap, bool *found)
{
    char path[PATH_MAX];
    *found = false;
    return stage_path(swap->stage, INTENT, path) && intent_read_from(swap, path, found);
}

bool intent_remove(struct stage *stage)
{
    char path[PATH_MAX];
    if (!stage_path(stage, INTENT, path))
        return false;
    if (!path_exists(path))
        return true;
    if (!io_remove(path))
        return false;
    /* A note that came back after a power loss would vouch for the next commit's journal. */
    return !stage_is_attached(stage) || io_sync_folder(stage->folder);
}

bool intent_exists(const struct stage *stage)
{
    char path[PATH_MAX];
    return !stage_path(stage, INTENT, path) || path_exists(path);
}
