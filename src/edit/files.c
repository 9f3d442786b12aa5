#include "edit/files.h"

#include <unistd.h>

#include "draft/companion_edits.h"
#include "format/locate/folder.h"
#include "plan/files.h"
#include "workspace/intake.h"

struct edited_file {
    char *path;
    struct shown shown;
    struct change cover; /* until the first write */
    struct buf text;
};

void files_free(struct edited_files *files)
{
    VEC_EACH (file, &files->seen) {
        free(file->path);
        change_free(&file->cover);
        buf_free(&file->text);
    }
    free(files->seen.items);
    if (files->is_open)
        companions_free(&files->companions);
}

struct companions *files_companions(struct edited_files *files)
{
    if (files->is_open)
        return &files->companions;
    files->is_open =
        workspace_companions(files->ws, workspace_source(files->ws), &files->companions);
    if (files->is_open)
        return &files->companions;
    companions_free(&files->companions);
    return NULL;
}

bool files_are_saved(struct edited_files *files, bool *are_saved)
{
    struct companion top;
    if (!files_companions(files) || !companion_find(&files->companions, "", &top))
        return false;
    *are_saved = top.fate == FATE_CARRIED && !setup_saves_one_file(workspace_setup(files->ws));
    return true;
}

static bool load(struct edited_files *files, struct edited_file *file)
{
    struct shown *shown = &file->shown;
    if (!companion_look(shown, workspace_draft(files->ws), &files->companions, file->path))
        return false;
    if (!shown_exists(shown) || shown_is_folder(shown))
        return true;
    /* The fingerprint is taken before the reading, so that a change in between shows. */
    if (!companion_cover(&file->cover, &files->companions, file->path, shown))
        return false;
    if (!shown->node)
        return companion_slurp(&files->companions, file->path, &file->text);
    expr_seal(shown->node->face.bytes);
    return face_check_whole(&shown->node->face) &&
           read_companion_text(shown->node->face.bytes, &file->text);
}

static struct edited_file *find_file(struct edited_files *files, const char *path)
{
    VEC_EACH (file, &files->seen)
        if (str_eq(file->path, path))
            return file;
    if (!files_companions(files) || !VEC_RESERVE(&files->seen, 1))
        return NULL;
    struct edited_file file = {mem_strdup(path)};
    if (file.path && load(files, &file)) {
        files->seen.items[files->seen.count] = file;
        return &files->seen.items[files->seen.count++];
    }
    free(file.path);
    change_free(&file.cover);
    buf_free(&file.text);
    return NULL;
}

static bool copy_text(struct buf *to, const struct buf *from)
{
    if (!from->data)
        return true;
    buf_add(to, from->data, from->length);
    return buf_ok(to);
}

bool files_read(struct edited_files *files, const char *path, struct buf *text)
{
    const struct edited_file *file = find_file(files, path);
    return file && copy_text(text, &file->text);
}

/* A command must not stage what would then block its commit. */
static bool check_savable(const struct edited_files *files, const struct edited_file *file)
{
    char real[PATH_MAX];
    if (shown_is_folder(&file->shown))
        return FAIL(EINVAL, "it is a folder");
    if (!file->shown.on_disk || setup_awaits_output(workspace_setup(files->ws)))
        return true;
    if (!companion_path(&files->companions, file->path, real))
        return false;
    if (is_in_hub_cache(real))
        return FAIL(EINVAL, "it is in the Hugging Face cache");
    return access(real, W_OK) == 0 || FAIL(EINVAL, "you may not write it");
}

struct expr *stage_text(struct workspace *ws, const struct buf *text)
{
    AUTO_INTAKE struct intake intake;
    if (!intake_begin(&intake, ws))
        return NULL;
    struct byte_writer writer = intake_writer(&intake);
    if (text->length && !writer.write(writer.context, text->data, text->length, 0))
        return NULL;
    if (!intake_finish(&intake, false))
        return NULL;
    expr_seal(intake.bytes);
    return expr_ref(intake.bytes);
}

static bool add_effects(struct edited_files *files, struct edited_file *file)
{
    struct change *change = files->change;
    const struct node *node = file->shown.node;
    VEC_EACH (effect, &file->cover.effects)
        change_set(change, effect->path, &effect->face);
    change_free(&file->cover);
    if (!file->text.data) {
        change_remove(change, companion_node_path(change, file->path));
        return change_ok(change);
    }
    AUTO_EXPR struct expr *bytes = stage_text(files->ws, &file->text);
    if (!bytes)
        return false;
    companion_put(change, file->path, bytes, node ? node->face.mode : FILE_MODE);
    return change_ok(change);
}

static bool is_same_text(const struct buf *a, const struct buf *b)
{
    if (!a->data || !b->data)
        return a->data == b->data;
    return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

bool files_write(struct edited_files *files, const char *path, const struct buf *text)
{
    struct edited_file *file = find_file(files, path);
    if (!file || is_same_text(&file->text, text))
        return file;
    if (!check_savable(files, file))
        return false;
    buf_free(&file->text);
    return copy_text(&file->text, text) && (files->dry_run || add_effects(files, file));
}
