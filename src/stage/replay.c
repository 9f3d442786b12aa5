#include "stage/replay.h"

#include "base/sys.h"

#define MARK "synced"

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
           FAIL(ENOTSUP,
                "the edits in %s were staged by a newer stfs (format %" PRIu64 "); use that one",
                stage->folder, format);
}

struct replay {
    struct stage *stage;
    stage_visitor *visit;
    stage_damage_visitor *pass_damage;
    void *context;
    char boot[40];
    bool same_boot, stop;
    uint64_t sound_length;
    struct buf damage; /* the start of the bad lines since then, if there are any */
};

static bool fail_as_damaged(const struct replay *replay)
{
    return FAIL(EINVAL, "%s is damaged at byte %" PRIu64, replay->stage->journal_path,
                replay->sound_length);
}

static bool take_record(struct replay *replay, struct record *record)
{
    if (!replay->sound_length)
        return check_magic(replay->stage, record);
    if (str_eq(record->verb, "boot"))
        replay->same_boot = *replay->boot && str_eq(record_next_word(record), replay->boot);
    else if (!str_eq(record->verb, MARK))
        return replay->visit(replay->context, record, replay->same_boot, &replay->stop);
    return true;
}

static bool end_damage(struct replay *replay, uint64_t end)
{
    if (!replay->damage.length)
        return true;
    if (!replay->sound_length)
        return fail_as_damaged(replay);
    replay->pass_damage(replay->context, replay->sound_length, end, replay->damage.data);
    buf_truncate(&replay->damage, 0);
    return true;
}

static bool take_bad_line(struct replay *replay, char *line, size_t length)
{
    enum { DAMAGE_QUOTED = 160, MARK_LENGTH = sizeof "01234567 " MARK - 1 };
    for (size_t i = 0; i <= length && replay->damage.length < DAMAGE_QUOTED; i++)
        buf_add(&replay->damage, i < length && line[i] ? line + i : " ", 1);
    if (replay->pass_damage)
        return buf_ok(&replay->damage);
    /* The newline in front of a mark can be lost too. */
    struct record last;
    bool has_mark = length > MARK_LENGTH &&
                    record_open(&last, line + length - MARK_LENGTH, MARK_LENGTH) &&
                    str_eq(last.verb, MARK);
    /* Without a restart in between, a line can only lack its end. */
    return has_mark || replay->same_boot ? fail_as_damaged(replay) : buf_ok(&replay->damage);
}

static bool take_line(struct replay *replay, char *line, size_t length, uint64_t end)
{
    struct record record;
    if (!record_open(&record, line, length))
        return take_bad_line(replay, line, length);
    if (replay->damage.length && !replay->pass_damage)
        return !str_eq(record.verb, MARK) || fail_as_damaged(replay);
    if (!end_damage(replay, end - length - 1) || !take_record(replay, &record))
        return false;
    replay->sound_length = end;
    return true;
}

static bool read_records(struct replay *replay, struct line_reader *reader)
{
    struct stage *stage = replay->stage;
    char *line;
    for (size_t length; !replay->stop;) {
        if (!read_line(reader, &line, &length))
            return false;
        if (!line)
            break;
        if (!take_line(replay, line, length, reader->window_offset + reader->at))
            return false;
    }
    if (replay->pass_damage)
        return end_damage(replay, stage->length);
    if (replay->stop || replay->sound_length == stage->length || stage->read_only)
        return true;
    /* The cut is synced, or another power loss could bring back the old tail behind new records. */
    stage->length = replay->sound_length;
    return file_resize(stage->journal, stage->length) && file_sync(stage->journal);
}

bool stage_replay_past_damage(struct stage *stage, stage_visitor *visit,
                              stage_damage_visitor *pass_damage, void *context)
{
    struct line_reader reader = {.file = stage->journal};
    struct replay replay = {stage, visit, pass_damage, context};
    sys_boot_id(replay.boot);
    bool ok = !stage_is_attached(stage) || read_records(&replay, &reader);
    buf_free(&reader.window);
    buf_free(&replay.damage);
    return ok;
}

bool stage_replay(struct stage *stage, stage_visitor *visit, void *context)
{
    return stage_replay_past_damage(stage, visit, NULL, context);
}
