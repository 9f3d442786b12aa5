/* What makes two tensors one move, and what that move does to the name. */
#include "format/moved.h"
#include "tensor/measure.h"

bool moved_add_if_equal(moved_tensors *moved, struct source_tensor before,
                        struct source_tensor after)
{
    const struct tensor *a = before.tensor, *b = after.tensor;
    if (str_eq(a->name, b->name) || a->size != b->size)
        return true;
    if (!spec_same_dtype(&a->spec, &b->spec) || !spec_same_shape(&a->spec, &b->spec))
        return true;
    struct tensor_reader readers[] = {source_reader(&before), source_reader(&after)};
    struct distance distance;
    if (!measure_distance(&readers[0], &readers[1], &distance))
        return false;
    return !distance.identical || VEC_PUSH(moved, (struct moved_tensor){a, b});
}

struct stems stems_of_move(const char *from, const char *to)
{
    struct stems stems = {strlen(from), strlen(to)};
    for (size_t a = stems.from, b = stems.to; a && b && from[a - 1] == to[b - 1];) {
        a--;
        b--;
        if (starts_name_part(from, a) && starts_name_part(to, b))
            stems = (struct stems){a, b};
    }
    return stems;
}
