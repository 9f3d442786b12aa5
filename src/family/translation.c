#include "family/translation.h"

#include "draft/roles.h"
#include "expr/leaves.h"
#include "family/from_gguf.h"
#include "family/gguf_adapter.h"
#include "family/to_gguf.h"
#include "plan/files.h"

bool plan_files_read(void *context, const char *name, struct buf *text)
{
    struct plan_files *files = context;
    return plan_read_file(files->plan, files->companions, name, text);
}

static bool model_of_plan(struct model *model, const struct plan *plan)
{
    model->path = plan->source->path;
    VEC_EACH (tensor, &plan->tensors)
        if (!model_add(model, planned_tensor(tensor)))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs)
        if (!metadata_put(&model->metadata, *pair))
            return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!metadata_put(&model->metadata, *tie))
            return false;
    return true;
}

/* All of its tensors are new, as those of `pack` are. It takes over the model's own texts. */
static bool plan_of_model(struct plan *plan, struct model *model, const struct container *container)
{
    if (!(plan->source = source_new("")))
        return false;
    plan->source->container = container;
    plan->arena = model->arena;
    plan->metadata = model->metadata;
    model->arena = (struct arena){0};
    model->metadata = (struct metadata){0};
    VEC_EACH (tensor, &model->tensors) {
        struct planned planned = {tensor->name, tensor->name,
                                  spec_copy(&tensor->spec, &plan->arena), tensor->size,
                                  .problem = NOT_FOUND};
        if (!planned.spec || !VEC_RESERVE(&plan->tensors, 1) ||
            !map_add(&plan->by_name, tensor->name, plan->tensors.count, NULL) ||
            !(planned.bytes = tensor_expr(tensor)))
            return false;
        plan->tensors.items[plan->tensors.count++] = planned;
    }
    return true;
}

void gguf_base_free(struct gguf_base *gguf)
{
    model_free(&gguf->model);
    free(gguf->notices.items);
}

bool gguf_base_build(struct gguf_base *gguf, const struct plan *plan, struct vocab_files files)
{
    if (source_is_gguf(plan->source))
        return model_of_plan(&gguf->model, plan);
    AUTO_MODEL struct model model = {0};
    return model_of_plan(&model, plan) &&
           (model_is_adapter(&model) ? adapter_to_gguf : model_to_gguf)(&gguf->model, &model, files,
                                                                        &gguf->notices);
}

bool gguf_lay_out(struct plan *plan, struct layout *layout, const struct gguf_base *gguf,
                  const struct gguf_type *type, const char *name)
{
    AUTO_MODEL struct model mixed = {0};
    return gguf_mix(&mixed, &gguf->model, type ? type : gguf_type_of(&gguf->model)) &&
           plan_of_model(plan, &mixed, &gguf_container) &&
           layout_build(layout, plan, (struct layout_goal){FORM_ONE_FILE, name});
}

static bool add_files(struct plan *plan, struct dense_model *dense)
{
    for (struct dense_file *file = dense->files; file->path; file++) {
        struct expr *bytes = VEC_RESERVE(&plan->files, 1) ? expr_of_text(&file->text) : NULL;
        if (!bytes)
            return false;
        plan->files.items[plan->files.count++] =
            (struct planned_file){file->path, file->path, bytes, NULL, FILE_MODE};
    }
    plan_sort_files(plan);
    return strings_append(&plan->notices, &dense->notices);
}

bool dense_lay_out(struct plan *plan, struct layout *layout, const struct plan *gguf,
                   const struct dtype *dtype, struct layout_goal goal)
{
    AUTO_MODEL struct model model = {0};
    CLEANUP(dense_model_free) struct dense_model dense = {0};
    return model_of_plan(&model, gguf) && model_from_gguf(&dense, &model, dtype) &&
           plan_of_model(plan, &dense.model, &safetensors_container) &&
           (goal.form != FORM_FOLDER || add_files(plan, &dense)) &&
           layout_build(layout, plan, goal);
}
