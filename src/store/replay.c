#include "store/replay.h"

#include "base/sys.h"

struct line_reader {
    struct file file;
    struct buf window;
    uint64_t window_offset;
    size_t at;
};

/* Leaves `*line` NULL at the end of the file, or at a last line that has no newline. */
static bool read_line(struct line_reader *reader, char **line, size_t *length)
{
    enum { CHUNK = 1 << 16 };
    struct buf *window = &reader->window;
    for (size_t got = 1; got;) {
        size_t left = window->length - reader->at;
        char *end = left ? memchr(window->data + reader->at, '\n', left) : NULL;
        if (end) {
            *line = window->data + reader->at;
            *length = (size_t)(end - *line);
            reader->at += *length + 1;
            return true;
        }
        if (left)
            memmove(window->data, window->data + reader->at, left);
        reader->window_offset += reader->at;
        reader->at = 0;
        buf_truncate(window, left);
        buf_fill(window, '\0', CHUNK + left);
        if (!buf_ok(window) || !file_read_some(reader->file, window->data + left, CHUNK + left,
                                               reader->window_offset + left, &got))
            return false;
        buf_truncate(window, left + got);
    }
    *line = NULL;
    return true;
}

static bool check_magic(struct stage *stage, struct record *record)
{
    uint64_t format = record_next_number(record);
    if (!str_eq(record->verb, STAGE_MAGIC) || record->malformed)
        return FAIL(EINVAL, "%s is not a journal of staged edits", stage->journal_path);
    stage->format = format;
    return format <= STAGE_FORMAT ||
           FAIL(EINVAL,
                "the edits in %s were staged by a newer stfs (format %" PRIu64 "); use that one",
                stage->folder, format);
}

static bool read_records(struct stage *stage, struct line_reader *reader, stage_visitor *visit,
                         void *context)
{
    char boot[40], *line;
    sys_boot_id(boot);
    bool same_boot = false, torn = false, stop = false;
    uint64_t sound_length = 0;
    for (size_t length; !stop;) {
        struct record record;
        if (!read_line(reader, &line, &length))
            return false;
        if (!line)
            break;
        if (!record_open(&record, line, length)) {
            torn = true;
            continue;
        }
        bool is_mark = str_eq(record.verb, "synced");
        /* Without a restart in between, only the last line can be torn. */
        if (torn && (is_mark || same_boot))
            return FAIL(EINVAL, "%s is damaged at byte %" PRIu64, stage->journal_path,
                        sound_length);
        if (torn)
            continue;
        if (!sound_length) {
            if (!check_magic(stage, &record))
                return false;
        } else if (str_eq(record.verb, "boot")) {
            same_boot = *boot && str_eq(record_next_word(&record), boot);
        } else if (!is_mark && !visit(context, &record, same_boot, &stop)) {
            return false;
        }
        sound_length = reader->window_offset + reader->at;
    }
    if (stop || sound_length == stage->length || stage->read_only)
        return true;
    /* The cut is synced, or another power loss could bring back the old tail behind new records. */
    stage->length = sound_length;
    return file_resize(stage->journal, sound_length) && file_sync(stage->journal);
}

bool stage_replay(struct stage *stage, stage_visitor *visit, void *context)
{
    struct line_reader reader = {.file = stage->journal};
    bool ok = !stage_is_attached(stage) || read_records(stage, &reader, visit, context);
    buf_free(&reader.window);
    return ok;
}
