#include "store/intent.h"

#define INTENT_LIMIT (256 * MIB)

static void add_stamp(struct buf *text, struct stamp stamp)
{
    record_number(text, stamp.size);
    record_number(text, stamp.mtime);
}

/* One line, so that its checksum makes it all or nothing. */
bool intent_write(const struct swap *swap)
{
    AUTO_BUF struct buf text = {0};
    size_t begin = record_begin(&text, "swap");
    record_number(&text, swap->token);
    record_number(&text, swap->keep);
    record_number(&text, swap->creates);
    add_stamp(&text, swap->old);
    add_stamp(&text, swap->interim);
    add_stamp(&text, swap->new);
    VEC_EACH (file, &swap->files) {
        record_word(&text, file->drop ? "drop" : "write");
        record_word(&text, file->name);
    }
    record_end(&text, begin);

    char path[PATH_MAX];
    AUTO_CLOSE struct file note = NO_FILE;
    swap->stage->names_synced = false;
    return buf_ok(&text) && stage_path(swap->stage, INTENT, path) && io_remove(path) &&
           file_open(&note, path, O_WRONLY | O_CREAT | O_EXCL, 0600) &&
           file_write(note, text.data, text.length, 0) && file_sync(note) &&
           stage_sync_names(swap->stage);
}

static struct stamp next_stamp(struct record *record)
{
    uint64_t size = record_next_number(record);
    return (struct stamp){size, record_next_number(record)};
}

bool intent_read(struct swap *swap, bool *found)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct record record;
    *found = false;
    if (!stage_path(swap->stage, INTENT, path))
        return false;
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
    while (record_has_more(&record)) {
        struct swap_file file = {.drop = str_eq(record_next_word(&record), "drop")};
        if (!(file.name = arena_strdup(&swap->arena, record_next_word(&record))) ||
            !VEC_PUSH(&swap->files, file))
            return false;
        record.malformed |= strchr(file.name, '/') || str_eq(file.name, "..");
    }
    *found = true;
    return (str_eq(record.verb, "swap") && !record.malformed && swap->files.count &&
            keep <= KEEP_AS_DAMAGED) ||
           FAIL(EINVAL,
                "%s is not a note that this stfs understands; finish the commit with the stfs that "
                "began it",
                path);
}

bool intent_remove(struct stage *stage)
{
    char path[PATH_MAX];
    if (!stage_path(stage, INTENT, path))
        return false;
    /* If it came back after a power loss, it would vouch for the next commit's journal. */
    return !path_exists(path) ||
           (io_remove(path) && (!stage_is_attached(stage) || io_sync_folder(stage->folder)));
}

bool intent_exists(const struct stage *stage)
{
    char path[PATH_MAX];
    return !stage_path(stage, INTENT, path) || path_exists(path);
}
