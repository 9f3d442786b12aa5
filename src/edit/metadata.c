#include "edit/metadata.h"

#include "draft/metadata_file.h"

bool metadata_check_sound(const struct plan *plan)
{
    VEC_EACH (problem, &plan->problems)
        if (str_eq(path_name(problem->path), METADATA_FILE))
            return FAIL(EINVAL, "%s: %s", problem->path, problem->message);
    return true;
}

/* A tie's symlink gives way to a file that lacks its entry, so a new file starts with those. */
static bool read_present(struct metadata *present, const struct plan *plan, const struct node *file,
                         size_t component, struct arena *arena)
{
    if (file)
        return metadata_file_read(&file->face, plan->source, component, present, arena, NULL);
    VEC_EACH (pair, &plan->source->model.metadata.pairs)
        if (metadata_get(&plan->ties, pair->key) && !metadata_put(present, *pair))
            return false;
    return true;
}

static bool add_edited_text(struct buf *text, struct metadata *whole, const struct metadata *edits,
                            const char *prefix)
{
    CLEANUP(metadata_free) struct metadata left = {0}, own = {0};
    VEC_EACH (pair, &edits->pairs)
        if (!metadata_put(whole, *pair))
            return false;
    VEC_EACH (pair, &whole->pairs)
        if (pair->value && !metadata_put(&left, *pair))
            return false;
    if (!component_take_entries(&own, &left, prefix))
        return false;
    buf_metadata(text, &own, true);
    return buf_ok(text);
}

static bool stage_component(struct edited_files *files, const struct plan *plan,
                            const struct metadata *edits, size_t component)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    CLEANUP(metadata_free) struct metadata whole = {0};
    struct metadata_path path = metadata_path(plan->source, component);
    const struct node *file = draft_find(workspace_draft(files->ws), path.text);
    if (!read_present(&whole, plan, file, component, &arena) ||
        !add_edited_text(&text, &whole, edits, component_at(plan->source, component).prefix))
        return false;
    AUTO_EXPR struct expr *bytes = stage_text(files->ws, &text);
    if (!bytes)
        return false;
    struct face face = new_face(FACE_FILE, file ? file->face.mode : FILE_MODE, bytes);
    change_set(files->change, path.text, &face);
    return change_ok(files->change);
}

static bool changes_component(const struct plan *plan, const struct metadata *edits,
                              size_t component)
{
    VEC_EACH (pair, &edits->pairs) {
        assert(!metadata_get(&plan->ties, pair->key));
        bool is_so = pair->value ? metadata_has(&plan->metadata, *pair)
                                 : !metadata_get(&plan->metadata, pair->key);
        if (!is_so && component_of(plan->source, pair->key) == component)
            return true;
    }
    return false;
}

bool metadata_stage(struct edited_files *files, const struct plan *plan,
                    const struct metadata *edits)
{
    if (!metadata_check_sound(plan))
        return false;
    for (size_t i = 0; !files->dry_run && i < component_count(plan->source); i++)
        if (changes_component(plan, edits, i) && !stage_component(files, plan, edits, i))
            return false;
    return true;
}
