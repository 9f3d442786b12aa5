/* What makes two tensors one move, and what that move does to the name. */
#include "base/report.h"
#include "model/moved.h"

bool moved_add_if_equal(moved_tensors *moved, const struct tensor *before,
                        const struct tensor *after)
{
    bool are_equal;
    if (str_eq(before->name, after->name))
        return true;
    if (!tensors_are_equal(before, after, &are_equal))
        return false;
    return !are_equal ||
           (progress_add(before->size) && VEC_PUSH(moved, (struct moved_tensor){before, after}));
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
