#include "review/config/fit.h"

#include "draft/plan_files.h"
#include "format/config.h"

static bool read_from_disk(const struct fit *fit, const char *path, struct buf *text)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(fit->companions, path, &found))
        return false;
    if (found.fate != FATE_CARRIED || !S_ISREG(found.status.st_mode))
        return true;
    if (!companion_rewrite(fit->companions, path, text))
        return false;
    return text->data || (companion_path(fit->companions, path, real) &&
                          io_slurp(real, CONFIG_LIMIT, text) && buf_ok(text));
}

bool fit_read_file(const struct fit *fit, const char *path, enum moment moment, struct buf *text)
{
    const struct planned_file *edit = moment == AFTER ? plan_find_file(fit->plan, path) : NULL;
    if (edit ? !edit->bytes || read_companion_text(edit->bytes, text)
             : read_from_disk(fit, path, text))
        return true;
    /* No loader reads such a file either, and that must not keep the weights from being saved. */
    buf_free(text);
    *text = (struct buf){0};
    int code = last_error()->code;
    return code == EINVAL || code == EACCES || code == EFBIG || code == ENOENT;
}

static bool is_matrix(const struct fit *fit, const char *name, const struct spec *spec,
                      enum trait trait)
{
    if (!spec || spec->rank != 2 || !starts_with(name, fit->prefix))
        return false;
    /* Those inside layers are no part of the model's own input or output. */
    return !find_number(name) && name_is(name + strlen(fit->prefix), trait);
}

const struct planned *fit_find_matrix(const struct fit *fit, enum trait trait)
{
    const struct planned *first = NULL;
    VEC_EACH (tensor, &fit->plan->tensors)
        if (is_matrix(fit, tensor->name, tensor->spec, trait) &&
            (!first || strcmp(tensor->name, first->name) < 0))
            first = tensor;
    return first;
}

const struct tensor *fit_find_old_matrix(const struct fit *fit, enum trait trait)
{
    const struct tensor *first = NULL;
    VEC_EACH (tensor, &fit->plan->source->tensors)
        if (is_matrix(fit, tensor->name, &tensor->spec, trait) &&
            (!first || strcmp(tensor->name, first->name) < 0))
            first = tensor;
    return first;
}
