#include "open/stage_note.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/switched_file.h"
#include "draft/guard.h"
#include "expr/borrowed.h"
#include "format/tamper.h"
#include "journal/head.h"
#include "stage/stage_list.h"

/* An inode's number alone will not do: the next new folder often gets that of a removed one. */
static uint64_t folder_id_of(const char *path)
{
    const unsigned wanted = STATX_INO | STATX_BTIME;
    char folder[PATH_MAX];
    struct statx status;
    path_folder(folder, path);
    if (statx(AT_FDCWD, folder, 0, wanted, &status) != 0 || (status.stx_mask & wanted) != wanted)
        return 0;
    uint64_t parts[] = {status.stx_ino, (uint64_t)status.stx_btime.tv_sec,
                        status.stx_btime.tv_nsec};
    return hash_bytes(parts, sizeof parts, 0);
}

bool noted_file_has_moved_to(const struct noted_file *file, const char *path)
{
    return file->folder_id && str_eq(path_name(file->path), path_name(path)) &&
           file->folder_id == folder_id_of(path) && !path_exists(file->path);
}

struct writing {
    struct buf text;
    string_list keys;
    bool is_needed;
    char top[PATH_MAX]; /* the folder that the stage lies in */
    struct arena arena;
};

static void writing_free(struct writing *writing)
{
    buf_free(&writing->text);
    free(writing->keys.items);
    arena_free(&writing->arena);
}

static bool add_model(struct writing *writing, struct setup setup, const struct source *source)
{
    char model[PATH_MAX];
    AUTO_BUF struct buf opening = {0};
    buf_opening_options(&opening, setup.options->source);
    if (!buf_ok(&opening))
        return false;
    if (!path_in_real_folder(model, setup.model) && !path_copy(model, setup.model))
        return false;
    struct buf *text = &writing->text;
    size_t begin = record_begin(text, "model");
    record_word(text, setup.stage->folder);
    record_word(text, model);
    record_number(text, folder_id_of(model));
    record_word(text, setup.output ? setup.output : "");
    record_word(text, setup_is_on_output(setup) ? source->path : "");
    record_number(text, setup.folder_was_named);
    record_word(text, opening.data);
    record_end(text, begin);
    return true;
}

/* Edits to an output that has been written are also found from the model that it was made of. */
static bool add_origin(struct writing *writing, struct setup setup)
{
    struct stat status;
    if (!setup_is_on_output(setup) || stat(setup.model, &status) != 0)
        return true;
    const char *key =
        stage_list_key((uint64_t)status.st_size, time_from_spec(status.st_mtim), &writing->arena);
    return key && VEC_PUSH(&writing->keys, key);
}

static bool add_file(struct writing *writing, struct noted_file file)
{
    char home[PATH_MAX], folder[PATH_MAX];
    if (!path_home(home, file.path) && !path_copy(home, file.path))
        return false;
    /* A search from the file looks for stages in its folder, and in the one above. */
    path_folder(folder, home);
    if (!str_eq(folder, writing->top))
        path_folder(folder, folder);
    writing->is_needed |= file.is_merged_in || !str_eq(folder, writing->top);

    struct buf *text = &writing->text;
    size_t begin = record_begin(text, file.is_merged_in ? "merged" : "file");
    record_word(text, home);
    record_number(text, folder_id_of(home));
    record_number(text, file.size);
    record_number(text, (uint64_t)file.mtime);
    record_end(text, begin);
    const char *key = stage_list_key(file.size, file.mtime, &writing->arena);
    return key && VEC_PUSH(&writing->keys, key);
}

static bool describe(struct writing *writing, struct setup setup, const struct journal *journal,
                     const struct source *source)
{
    writing->is_needed = setup.output || setup.stage_parent || setup.options->source.variant;
    path_folder(writing->top, setup.stage->folder);
    if (!add_model(writing, setup, source) || !add_origin(writing, setup))
        return false;
    VEC_EACH (shard, &source->shards) {
        struct noted_file file = {shard->file.path, .size = (uint64_t)shard->status.st_size,
                                  .mtime = time_from_spec(shard->status.st_mtim)};
        if (shard->file.fd >= 0 && !add_file(writing, file))
            return false;
    }
    for (const struct staged_file *staged = journal->staged_files.placed; staged;
         staged = staged->next) {
        struct noted_file file = {borrowed_in_place(staged), .size = staged->size,
                                  .mtime = staged->mtime, .is_merged_in = true};
        if (file.path && !add_file(writing, file))
            return false;
    }
    return buf_ok(&writing->text);
}

static bool update(struct setup setup, const struct journal *journal, const struct source *source)
{
    CLEANUP(writing_free) struct writing writing = {0};
    AUTO_BUF struct buf before = {0};
    if (!describe(&writing, setup, journal, source) ||
        !stage_read_file(setup.stage, STAGE_NOTE, &before))
        return false;
    if (!writing.is_needed && !before.length)
        return true;
    /* If the model has been moved under a mount, only the old note knows its folder. */
    if (before.length && !source_check_in_place(source))
        return true;
    if (!str_eq(before.data, writing.text.data) &&
        !stage_write_file(setup.stage, STAGE_NOTE, writing.text.data))
        return false;
    return stage_list_put(setup.stage->folder, &writing.keys);
}

void stage_note_update(struct setup setup, const struct journal *journal,
                       const struct source *source)
{
    assert(thread_has_gate());
    struct stage *stage = journal->stage;
    if (stage->is_noted || !journal->bound || stage->read_only || stage_has_moved(stage))
        return;
    struct error kept = *last_error();
    stage->is_noted = true;
    if (!update(setup, journal, source))
        notice("%s; commands without this one's options may overlook the edits in %s",
               last_error()->message, stage->folder);
    *last_error() = kept;
}

struct reading {
    struct stage_note *note;
    const char *folder, *noted_folder; /* where the stage is, and where it was */
};

/* A tree that was moved or copied with the stage in it has brought its files along. */
static bool read_path(const struct reading *reading, struct record *record, const char **path,
                      bool must_exist)
{
    char near[PATH_MAX];
    const char *noted = record_next_word(record);
    if (!*noted)
        return true;
    bool came_along = !str_eq(reading->folder, reading->noted_folder) &&
                      path_relative(near, reading->noted_folder, noted) &&
                      path_sibling(near, reading->folder, near) &&
                      path_in_real_folder(near, near) && (!must_exist || path_exists(near));
    *path = arena_strdup(&reading->note->arena, came_along ? near : noted);
    return *path;
}

static bool read_model(struct reading *reading, struct record *record)
{
    struct stage_note *note = reading->note;
    reading->noted_folder = record_next_word(record);
    if (!read_path(reading, record, &note->model.path, true))
        return false;
    note->model.folder_id = record_next_number(record);
    if (!read_path(reading, record, &note->output, false) ||
        !read_path(reading, record, &note->source, true))
        return false;
    note->on_output = note->source;
    if (!note->source)
        note->source = note->model.path;
    note->folder_was_named = record_next_number(record);
    note->opening = arena_strdup(&note->arena, record_next_word(record));
    return note->opening;
}

static bool read_file(const struct reading *reading, struct record *record)
{
    struct noted_file file = {.is_merged_in = str_eq(record->verb, "merged")};
    if (!read_path(reading, record, &file.path, true))
        return false;
    file.folder_id = record_next_number(record);
    file.size = record_next_number(record);
    file.mtime = (int64_t)record_next_number(record);
    return !file.path || VEC_PUSH(&reading->note->files, file);
}

static bool parse(struct stage_note *note, const struct stage *stage, struct buf *text)
{
    struct reading reading = {note, stage->folder};
    for (char *line = text->data, *end; (end = strchr(line, '\n')); line = end + 1) {
        struct record record;
        if (!record_open(&record, line, (size_t)(end - line)))
            return FAIL_CODE(EINVAL);
        if (!(reading.noted_folder ? read_file(&reading, &record) : read_model(&reading, &record)))
            return false;
        if (record.malformed)
            return FAIL_CODE(EINVAL);
    }
    return true;
}

bool stage_note_read(struct stage_note *note, const struct stage *stage)
{
    AUTO_BUF struct buf text = {0};
    struct journal_head head;
    *note = (struct stage_note){0};
    bool is_read = stage_read_file(stage, STAGE_NOTE, &text) && parse(note, stage, &text);
    if (is_read && !note->model.path)
        return true;
    is_read = is_read && head_peek(stage, &head);
    /* A commit leaves the note as it was, until the next edit. */
    if (is_read && head.present && head.on_output == note->on_output)
        return true;
    stage_note_free(note);
    return is_read || last_error()->code != ENOMEM;
}

struct stage_address stage_note_address(const struct stage_note *note, const char *folder)
{
    return (struct stage_address){folder, note->model.path, note->folder_was_named, note->output,
                                  note->opening};
}

void stage_note_free(struct stage_note *note)
{
    free(note->files.items);
    arena_free(&note->arena);
    *note = (struct stage_note){0};
}
