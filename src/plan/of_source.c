/* The plan of a model that has no edits, which takes no tree. */
#include "draft/mirror.h"
#include "plan/plan.h"

static bool add_tensor(struct plan *plan, const struct tensor *tensor)
{
    struct naming naming = {.source = plan->source};
    const char *path = usual_path(tensor->name, naming, DATA_SUFFIX, &plan->arena);
    struct planned planned = {tensor->name,      path,          &tensor->spec,
                              tensor->size,      .was = tensor, .problem = NOT_FOUND,
                              .unedited = tensor};
    return path && map_add(&plan->by_name, tensor->name, plan->tensors.count, NULL) &&
           VEC_PUSH(&plan->tensors, planned);
}

bool plan_of_source(struct plan *plan, struct source *source)
{
    *plan = (struct plan){source_ref(source)};
    VEC_EACH (tensor, &source->model.tensors)
        if (!add_tensor(plan, tensor))
            return false;
    VEC_EACH (pair, &source->model.metadata.pairs) {
        if (!metadata_put(&plan->metadata, *pair))
            return false;
        if (tie_target(source, pair->key) && !metadata_put(&plan->ties, *pair))
            return false;
    }
    return true;
}
