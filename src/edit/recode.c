#include "edit/recode.h"

#include "edit/config_follow.h"
#include "quant/agreement.h"

/* A file that is no part of a model folder still has its settings from beside it. */
static bool read_file(void *context, const char *path, struct buf *text)
{
    const struct recoding *recoding = context;
    const struct source *source = recoding->rework->plan->source;
    char real[PATH_MAX];
    if (!files_read(recoding->files, path, text))
        return false;
    if (text->data || recoding->has_own_config || source->is_dequantised)
        return true;
    return path_sibling(real, source->path, path) && config_slurp(real, text);
}

static struct config_files files_of(struct recoding *recoding)
{
    return (struct config_files){read_file, recoding, recoding->view.prefix};
}

bool recoding_begin(struct recoding *recoding, size_t component, const struct dtype *dtype)
{
    struct component_model *view = &recoding->view;
    if (source_is_gguf(recoding->rework->plan->source))
        return REFUSE("GGUF has types of its own; change them with `stfs cast` or `stfs convert`");
    if (!files_are_saved(recoding->files, &recoding->has_own_config) ||
        !component_model_build(view, recoding->rework->plan, component))
        return false;
    recoding->has_own_config &= config_is_its_own(&recoding->files->companions);
    if (!(recoding->notes = mem_zeroed(view->planned.count, sizeof(const char *))))
        return false;
    for (size_t i = 0; i < view->planned.count; i++)
        recoding->notes[i] = view->planned.items[i]->notes;
    return surveyed_read(&recoding->surveyed, &view->model, files_of(recoding), dtype) ||
           FAIL_AS(ERROR_SOURCE);
}

void recoding_free(struct recoding *recoding)
{
    surveyed_free(&recoding->surveyed);
    component_model_free(&recoding->view);
    free((void *)recoding->notes);
    arena_free(&recoding->arena);
}

bool recoding_write(struct recoding *recoding, const char *name, const struct buf *text)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s%s", recoding->view.prefix, name))
        return false;
    if (files_write(recoding->files, path, text))
        return true;
    error_prefix("cannot change %s", path);
    if (last_error()->code != EINVAL)
        return false;
    error_append("save the model to a new folder with -o output=PATH");
    return FAIL_AS(ERROR_REQUEST);
}

bool recoding_check(struct recoding *recoding, const struct model *result)
{
    AUTO_SURVEYED struct surveyed after;
    if (surveyed_read(&after, result, files_of(recoding), NULL) && agreement_check_config(&after))
        return true;
    error_prefix("the result would not be read rightly");
    return FAIL_AS(ERROR_REQUEST);
}

static bool is_kept(const struct tensor *tensor, const struct model *other)
{
    const struct tensor *twin = model_find(other, tensor->name);
    return twin && twin->expr == tensor->expr;
}

static bool remove_old(struct recoding *recoding, const struct model *result)
{
    const struct component_model *view = &recoding->view;
    VEC_EACH (pair, &view->model.metadata.pairs)
        if (model_find(&view->model, pair->value) && !model_find(result, pair->value))
            return REFUSE("\"%.300s\" is tied to \"%.300s\", which would go; open the model with "
                          "-o untie",
                          pair->key, pair->value);
    VEC_EACH (tensor, &view->model.tensors)
        if (!model_find(result, tensor->name) &&
            !rework_remove(recoding->rework, view->planned.items[tensor->offset]->name))
            return false;
    return true;
}

/* The notes of a tensor that nothing takes the place of, such as a scale, must not be lost. */
static bool gather_stray_notes(struct recoding *recoding, const struct model *result,
                               const char **notes)
{
    const struct model *old = &recoding->view.model;
    AUTO_FREE bool *has_heir = mem_zeroed(old->tensors.count, sizeof *has_heir);
    if (!has_heir)
        return false;
    VEC_EACH (tensor, &result->tensors)
        has_heir[tensor->offset] = true;
    for (size_t i = 0; i < old->tensors.count; i++)
        if (!has_heir[i] && !notes_join(notes, recoding->notes[i], &recoding->arena))
            return false;
    return true;
}

bool recoding_stage(struct recoding *recoding, const struct model *result)
{
    const char *stray = NULL;
    if (!remove_old(recoding, result) || !gather_stray_notes(recoding, result, &stray))
        return false;
    VEC_EACH (tensor, &result->tensors) {
        if (is_kept(tensor, &recoding->view.model))
            continue;
        struct tensor_value value = {
            arena_printf(&recoding->arena, "%s%s", recoding->view.prefix, tensor->name),
            &tensor->spec, tensor->expr, recoding->notes[tensor->offset]};
        if (!value.name || !notes_join(&value.notes, stray, &recoding->arena) ||
            !rework_put(recoding->rework, value))
            return false;
        stray = recoding->notes[tensor->offset] = NULL;
    }
    return true;
}
