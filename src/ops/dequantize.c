#include "base/report.h"
#include "draft/globs.h"
#include "edit/metadata.h"
#include "edit/recode.h"
#include "format/component.h"
#include "ops/edit.h"
#include "quant/config_write.h"
#include "quant/dequantise.h"
#include "quant/range.h"
#include "review/review.h"

enum { GLOBS, DTYPE };

static bool read_dtype(const struct request *request, const struct dtype **dtype)
{
    const char *typed = request_argument(request, DTYPE);
    *dtype = typed ? dtype_find_loosely(typed) : NULL;
    return !typed || (*dtype && is_dense_dtype(*dtype)) ||
           REFUSE("cannot dequantise to \"%.100s\"; choose BF16, F16, F32 or F64", typed);
}

static bool prepare(struct request *request)
{
    const struct dtype *dtype;
    return read_dtype(request, &dtype);
}

struct dequantising {
    struct edit *edit;
    const struct dtype *dtype;
    struct globs globs;
    const char *harm; /* notes on what earlier edits did to the scales, which now go */
    struct metadata removed;
    string_list names;
    uint64_t old_size, new_size;
    struct arena arena;
};

static void dequantising_free(struct dequantising *job)
{
    globs_free(&job->globs);
    metadata_free(&job->removed);
    free(job->names.items);
    arena_free(&job->arena);
}

static bool find_earlier_harm(struct dequantising *job)
{
    struct workspace *ws = job->edit->ws;
    AUTO_REVIEW struct review review = {0};
    if (!plan_has_changes(&job->edit->plan))
        return true;
    if (!review_build(&review, ws, review_destination(workspace_setup(ws))))
        return false;
    VEC_EACH (warning, &review.plan.warnings) {
        if (warning->kind != WARNING_SCALES)
            continue;
        const char *message =
            arena_printf(&job->arena, "before it was dequantised: %s", warning->message);
        return message && notes_add(&job->harm, WARNING_SCALES, message, &job->arena);
    }
    return true;
}

/* Marks the codes of each group that a GLOB names, by its dense tensor or by any of its own. */
static bool choose_groups(struct dequantising *job, const struct recoding *recoding, bool *chosen)
{
    const struct component_model *view = &recoding->view;
    const struct survey *survey = &recoding->surveyed.survey;
    AUTO_FREE bool *spared = mem_zeroed(view->planned.count, sizeof *spared);
    for (size_t i = 0; spared && i < view->planned.count; i++) {
        chosen[survey->owners[i]] |= globs_want(&job->globs, view->planned.items[i]->name);
        spared[survey->owners[i]] |= globs_except(&job->globs, view->planned.items[i]->name);
    }
    VEC_EACH (group, &survey->groups) {
        size_t codes = group->codes.tensor->offset;
        const char *name = arena_printf(&job->arena, "%s%s", view->prefix, group->name);
        if (!spared || !name)
            return false;
        chosen[codes] |= globs_want(&job->globs, name);
        chosen[codes] &= !globs_except(&job->globs, name) && !spared[codes];
        if (chosen[codes] && !VEC_PUSH(&job->names, name))
            return false;
    }
    return spared;
}

static bool drop_entry(struct dequantising *job, const char *prefix, const char *key)
{
    const char *whole = arena_printf(&job->arena, "%s%s", prefix, key);
    return whole && metadata_set(&job->removed, whole, NULL);
}

static bool drop_settings(struct dequantising *job, struct recoding *recoding)
{
    const char *prefix = recoding->view.prefix, *name;
    if (!drop_entry(job, prefix, COMFY_METADATA_KEY) || !drop_entry(job, prefix, SETTINGS_KEY))
        return false;
    if (!recoding->has_own_config && recoding->surveyed.config.method &&
        !str_eq(recoding->surveyed.config.method, "comfy"))
        notice("the config beside the model is not saved with it, and still says that it is "
               "quantised");
    for (size_t i = 0; recoding->has_own_config && (name = quant_config_file(i)); i++) {
        AUTO_BUF struct buf old = {0}, new = {0};
        const char *path = arena_printf(&job->arena, "%s%s", prefix, name);
        if (!path || !files_read(recoding->files, path, &old))
            return false;
        if (old.data && quant_config_is_model_file(name) && !quant_config_strip(&new, &old))
            return FAIL_IN("%s", path);
        if (!recoding_write(recoding, name, &new))
            return false;
    }
    return true;
}

static bool list_modules(struct module_states *states, const struct surveyed *surveyed,
                         const bool *chosen)
{
    VEC_EACH (tensor, &surveyed->model->tensors)
        if (!surveyed->survey.taken[tensor->offset] &&
            !states_add_dense(states, tensor->name, tensor->spec.rank))
            return false;
    VEC_EACH (group, &surveyed->survey.groups) {
        bool is_dense = chosen[group->codes.tensor->offset] && !group->pieces;
        if (!(is_dense ? states_add_dense(states, group->name, group->spec.rank)
                       : states_add_quantised(states, group)))
            return false;
    }
    return true;
}

static bool update_settings(struct recoding *recoding, const bool *chosen)
{
    const struct surveyed *surveyed = &recoding->surveyed;
    const char *method = surveyed->config.method;
    AUTO_STATES struct module_states states = {0};
    AUTO_BUF struct buf text = {0};
    if (metadata_get(&surveyed->model->metadata, COMFY_METADATA_KEY))
        return REFUSE("stfs cannot take single layers out of \"" COMFY_METADATA_KEY
                      "\"; dequantise the whole model");
    if (!method || str_eq(method, "comfy"))
        return true;
    if (!recoding->has_own_config)
        return REFUSE(CONFIG_FILE " must list what is dense, but would not be saved with this "
                                  "model; open its folder, and let any output be a folder");
    return list_modules(&states, surveyed, chosen) &&
           config_write(&text, &surveyed->config, &states, (struct target_choice){0}) &&
           recoding_write(recoding, CONFIG_FILE, &text);
}

static bool note_harm(struct dequantising *job, struct recoding *recoding,
                      const struct model *dense)
{
    VEC_EACH (tensor, &dense->tensors) {
        const char **notes = &recoding->notes[tensor->offset];
        bool overflows;
        if (!tensor->recipe)
            continue;
        if (!range_is_passed(tensor->expr, &overflows) ||
            !notes_join(notes, job->harm, &recoding->arena))
            return false;
        if (overflows &&
            !notes_add_nonfinite(notes,
                                 "it has values beyond the range of F16, which became Inf; undo, "
                                 "and dequantise with --dtype BF16",
                                 &recoding->arena))
            return false;
    }
    return true;
}

static bool dequantize_component(struct dequantising *job, size_t component)
{
    AUTO_RECODING struct recoding recoding = {&job->edit->files, &job->edit->rework};
    AUTO_MODEL struct model dense = {0};
    const struct model *model = &recoding.view.model;
    if (!recoding_begin(&recoding, component, job->dtype))
        return FAIL_IN("cannot dequantise");
    AUTO_FREE bool *chosen = mem_zeroed(model->tensors.count, sizeof *chosen);
    size_t before = job->names.count;
    if (!chosen || !choose_groups(job, &recoding, chosen))
        return false;
    if (job->names.count == before)
        return true;
    bool is_whole = job->names.count - before == recoding.surveyed.survey.groups.count;
    /* What belongs to no group, as ComfyUI's old marker, stays while any group does. */
    for (size_t i = 0; i < model->tensors.count; i++)
        chosen[i] &= !has_ending(model->tensors.items[i].name, "scaled_fp8");
    if (!(is_whole ? drop_settings(job, &recoding) : update_settings(&recoding, chosen)) ||
        !dequantise_chosen(&dense, model, &recoding.surveyed.survey, is_whole ? NULL : chosen))
        return false;
    VEC_EACH (tensor, &model->tensors)
        job->old_size += tensor->size;
    VEC_EACH (tensor, &dense.tensors)
        job->new_size += tensor->size;
    return (is_whole || recoding_check(&recoding, &dense)) && note_harm(job, &recoding, &dense) &&
           recoding_stage(&recoding, &dense);
}

static void add_result(struct buf *out, const struct dequantising *job)
{
    const struct request *request = job->edit->request;
    if (request->json) {
        json_put_texts(out, "dequantized", &job->names);
        json_put_count(out, "old_size", job->old_size);
        json_put_count(out, "new_size", job->new_size);
        return;
    }
    buf_printf(out, "%s the dense values of %zu weight%s: the tensors go from ",
               request->dry_run ? "would stage" : "staged", job->names.count,
               plural(job->names.count));
    buf_size(out, job->old_size);
    buf_str(out, " to ");
    buf_size(out, job->new_size);
    buf_char(out, '\n');
}

static bool dequantize(struct edit *edit)
{
    const struct request *request = edit->request;
    const struct source *source = edit->plan.source;
    CLEANUP(dequantising_free) struct dequantising job = {edit};
    if (!globs_init(&job.globs, &request->globs, &request->excepts, source) ||
        !read_dtype(request, &job.dtype) || !find_earlier_harm(&job))
        return false;
    for (size_t i = 0; i < component_count(source); i++)
        if (!dequantize_component(&job, i))
            return false;
    if (!globs_check_used(&job.globs))
        return false;
    if (!job.names.count)
        return REFUSE("%s; FP8 without scales needs only `stfs cast`",
                      choice_is_everything(&edit->choice) ? "the model has no quantised weight"
                                                          : "no quantised weight is chosen");
    if (job.dtype)
        buf_printf(&edit->summary, " --dtype %s", job.dtype->name);
    if (!metadata_stage(&edit->files, &edit->plan, &job.removed) ||
        !edit_apply(edit, job.names.count, "weight"))
        return false;
    add_result(edit->out, &job);
    return true;
}

const struct command dequantize_command = {
    .name = "dequantize",
    .synopsis = "dequantize [-n] [--json] [--commit] TARGET [GLOB...] [OPTIONS]",
    .summary = "Stage the dense values of the quantised weights. The config follows.",
    .help =
        "  --dtype DTYPE   BF16, F16, F32 or F64 (default: the config's, or else BF16)\n" GLOB_HELP
            COMMIT_HELP "\nExample:\n"
        "  stfs dequantize mnt && stfs merge mnt --lora my-adapter && stfs quantize mnt fp8\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except",
    .parameters = {[GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true}, [DTYPE] = {"--dtype"}},
    .prepare = prepare,
    .edit = dequantize,
    .copy = "a dense",
};
