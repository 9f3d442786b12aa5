/* Edited companions, held against the files that are on disk. */
#include "plan/files.h"
#include "adapter/config.h"
#include "arch/config.h"
#include "edit/config_follow.h"
#include "expr/leaves.h"
#include "format/companions/names.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/locate/weights_hint.h"
#include "format/safetensors/header.h"
#include "format/safetensors/whole.h"
#include "format/tamper.h"
#include "quant/coded.h"
#include "quant/config.h"
#include "review/adapter_settings.h"
#include "review/companion_text.h"
#include "review/rules.h"

static struct tensor as_tensor(struct expr *bytes)
{
    return (struct tensor){.spec = {&dtypes[DTYPE_U8]}, .expr = bytes, .size = expr_size(bytes)};
}

static bool is_as_on_disk(const struct planned_file *file, struct companions *companions,
                          bool *same)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(companions, file->path, &found))
        return false;
    bool is_there = found.fate == FATE_CARRIED && S_ISREG(found.status.st_mode);
    *same = !file->bytes && !is_there;
    if (!file->bytes || !is_there || expr_is_suspect(file->bytes))
        return true;
    AUTO_BUF struct buf shown = {0};
    if (!companion_rewrite(companions, file->path, &shown) ||
        !companion_path(companions, file->path, real))
        return false;
    AUTO_EXPR struct expr *on_disk =
        shown.data ? expr_of_text(&shown) : expr_of_file(real, (uint64_t)found.status.st_size);
    if (!on_disk)
        return false;
    struct tensor ours = as_tensor(file->bytes), theirs = as_tensor(on_disk);
    return tensors_are_equal(&ours, &theirs, same);
}

static bool review_place(struct plan *plan, const struct planned_file *file,
                         const struct companions *companions)
{
    char real[PATH_MAX];
    if (!companion_path(companions, file->path, real))
        return false;
    if (is_in_hub_cache(real))
        error_set(ESTALE, "%s is in the Hugging Face cache", real);
    else if (planned_file_check_in_place(file, companions))
        return true;
    if (last_error()->code != ESTALE)
        return false;
    return plan_add_problem(plan, file->shown_as,
                            "%s; stfs will not overwrite it, so save with `stfs commit -o "
                            "output=PATH`, or drop this edit with `stfs discard TARGET %s`",
                            last_error()->message, file->shown_as);
}

/* The last error says what is wrong with the file, which harms only if loaders read it. */
static bool warn_if_loaded(struct plan *plan, const struct planned_file *file)
{
    if (loaders_read(path_name(file->path)))
        return plan_warn(plan, WARNING_CONFIG, file->shown_as, "%s", last_error()->message);
    return plan_notice(plan, "%s: %s", file->shown_as, last_error()->message);
}

static bool review_basis(struct plan *plan, const struct planned_file *file,
                         const struct companions *companions)
{
    if (!*companions->model || planned_file_check_in_place(file, companions))
        return true;
    if (last_error()->code != ESTALE)
        return false;
    error_append("this edit was not made on what is there now; to start from that, drop it with "
                 "`stfs discard TARGET %s`",
                 file->shown_as);
    return warn_if_loaded(plan, file);
}

/* A pipeline does not open if one component is broken. */
static bool review_weights(struct plan *plan, const struct planned_file *file)
{
    AUTO_HELD struct expr *held = expr_hold(file->bytes);
    struct byte_reader reader = expr_reader(held);
    if (safetensors_check_whole(&reader))
        return true;
    if (last_error()->code != EINVAL)
        return false;
    error_append("copy it again, or remove it");
    if (source_is_pipeline(plan->source) && strchr(file->path, '/'))
        return plan_blame(plan, file->shown_as);
    return plan_warn(plan, WARNING_CONFIG, file->shown_as, "%s", last_error()->message);
}

static bool review_dense_config(struct plan *plan, const struct planned_file *file,
                                const struct buf *text)
{
    AUTO_BUF struct buf stripped = {0};
    VEC_EACH (tensor, &plan->tensors)
        if (tensor->bytes && tensor->bytes->kind == &coded_kind)
            return true;
    if (!quant_config_strip(&stripped, text))
        return last_error()->code == EINVAL;
    return stripped.length == text->length ||
           plan_warn(plan, WARNING_CONFIG, file->shown_as,
                     "it describes a quantised model, but the weights are dense; remove "
                     "those settings, or start from the config that the mount shows");
}

static bool review_bytes(struct plan *plan, const struct planned_file *file,
                         const struct companions *companions)
{
    AUTO_BUF struct buf text = {0};
    if (!face_check_whole(&(struct face){file->bytes}))
        return plan_blame(plan, file->shown_as);
    if (ends_with(file->path, SAFETENSORS_SUFFIX))
        return review_weights(plan, file);
    if (!ends_with(file->path, ".json") || expr_size(file->bytes) > CONFIG_LIMIT)
        return true;
    if (!read_companion_text(file->bytes, &text))
        return false;
    if (config_check(&text))
        return !companion_is_dense_config(companions, file->path) ||
               review_dense_config(plan, file, &text);
    if (last_error()->code != EINVAL || is_config_name(path_name(file->path)))
        return plan_blame(plan, file->shown_as);
    error_append("mend it, or drop this edit with `stfs discard TARGET %s`", file->shown_as);
    return warn_if_loaded(plan, file);
}

/* Leaves out the values that stfs keeps true to the weights by itself. */
static bool strip_followed(struct buf *rest, const struct buf *config)
{
    AUTO_BUF struct buf text = {0};
    struct weights_hint hint;
    if (!config_set_dtype(&text, config, "") || !weights_hint_parse(&hint, &text))
        return false;
    buf_add(rest, text.data, hint.offset);
    buf_str(rest, text.data + hint.offset + hint.length);
    return buf_ok(rest);
}

static bool has_only_followed(struct review *review, const struct planned_file *file, bool *same)
{
    AUTO_BUF struct buf before = {0};
    AUTO_BUF struct buf after = {0};
    AUTO_BUF struct buf old_rest = {0};
    AUTO_BUF struct buf new_rest = {0};
    if (!str_eq(file->path, CONFIG_FILE) || !file->bytes || expr_is_suspect(file->bytes))
        return true;
    if (!companion_text(review, file->path, BEFORE, &before) ||
        !read_companion_text(file->bytes, &after))
        return last_error()->code == EINVAL;
    if (!before.length || !after.length)
        return true;
    if (!strip_followed(&old_rest, &before) || !strip_followed(&new_rest, &after))
        return last_error()->code == EINVAL;
    *same = str_eq(old_rest.data, new_rest.data);
    return true;
}

static bool is_no_edit(struct review *review, const struct planned_file *file, bool *same)
{
    if (!is_as_on_disk(file, &review->companions, same))
        return false;
    /* One file states its own dtypes, and has its own name. */
    return *same || review->saves_files || has_only_followed(review, file, same);
}

static bool drop_unchanged(struct review *review)
{
    struct plan *plan = &review->plan;
    size_t kept = 0;
    bool ok = true;
    VEC_EACH (file, &plan->files) {
        bool same = false;
        ok = ok && is_no_edit(review, file, &same);
        if (ok && same)
            expr_unref(file->bytes);
        else
            plan->files.items[kept++] = *file;
    }
    plan->files.count = kept;
    return ok;
}

/* It also drops the files that turn out not to differ, so it comes before all that read them. */
bool review_files(struct review *review)
{
    struct plan *plan = &review->plan;
    struct companions *companions = &review->companions;
    bool in_place = review->saves_files && !review->to.output;
    if (!drop_unchanged(review))
        return false;
    VEC_EACH (file, &plan->files) {
        if (file->bytes && !review_bytes(plan, file, companions))
            return false;
        if (!file->bytes && str_eq(file->path, path_name(companions->model)) &&
            !plan_add_problem(plan, file->shown_as, "a pipeline needs this file; put it back"))
            return false;
        if (!(in_place ? review_place : review_basis)(plan, file, companions))
            return false;
    }
    return true;
}

bool review_homeless_files(struct review *review)
{
    /* The edit is kept beside the output, which is enough for a file that no loader reads. */
    VEC_EACH (file, &review->plan.files) {
        bool is_adapters = str_eq(file->path, ADAPTER_CONFIG_FILE), embeds = false;
        if (is_adapters && review->to.output && !embeds_adapter_config(&review->plan, &embeds))
            return false;
        /* An adapter's settings go into a new file, and its own rule sees to that. */
        if (embeds || (is_adapters && review->to.output && !file->bytes))
            continue;
        error_set(EINVAL,
                  "the output is one file, which has no place for this edit; an output that "
                  "is a folder has");
        if (is_adapters && metadata_get(&review->plan.metadata, ADAPTER_CONFIG_KEY))
            error_append("the file's own settings are " ADAPTER_CONFIG_KEY " in " METADATA_FILE
                         ", so edit those, and drop this edit with `stfs discard TARGET %s`",
                         file->shown_as);
        if (!warn_if_loaded(&review->plan, file))
            return false;
    }
    return true;
}

/* The weights are held open, but the companions are read from whatever has the folder's name. */
bool review_origin(struct review *review)
{
    struct plan *plan = &review->plan;
    if (!*review->companions.model || source_check_in_place(plan->source) ||
        last_error()->code != ESTALE)
        return true;
    return plan_warn(plan, WARNING_CONFIG, COMPANIONS_FOLDER,
                     "%s; the output gets only the config and other files that are in that folder "
                     "now, so check that it has the right ones",
                     last_error()->message);
}
