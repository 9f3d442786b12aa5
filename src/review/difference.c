#include "review/difference.h"

struct tensor_difference tensor_difference_of(const struct plan *plan)
{
    struct tensor_difference found = {.in_shapes = plan->removed.count};
    VEC_EACH (tensor, &plan->tensors) {
        const struct tensor *was = tensor->spec ? tensor->was : NULL;
        found.in_shapes |= !was || !spec_same_shape(&was->spec, tensor->spec);
        found.in_names |= planned_is_renamed(tensor);
        found.in_specs |= !was || !spec_equal(&was->spec, tensor->spec);
        found.in_sizes |= was && was->size != tensor->size;
    }
    return found;
}
