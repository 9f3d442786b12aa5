#include "commit/translated.h"

static bool loses_twice(const struct plan *before, const struct plan *after)
{
    VEC_EACH (tensor, &before->tensors) {
        const struct planned *now = plan_find(after, tensor->name);
        if (now && dtype_has_blocks(tensor->spec->dtype) && dtype_has_blocks(now->spec->dtype) &&
            now->spec->dtype != tensor->spec->dtype)
            return true;
    }
    return false;
}

static bool make_gguf(struct translated *translated, struct review *original,
                      const struct gguf_type *type)
{
    struct review *review = &translated->review;
    struct plan_files files = {&original->plan, &original->companions};
    if (!gguf_base_build(&translated->gguf, &original->plan,
                         (struct vocab_files){plan_files_read, &files}) ||
        !gguf_lay_out(&review->plan, &review->layout, &translated->gguf, type,
                      path_name(review->to.output)))
        return false;
    if (!strings_append(&review->plan.notices, &translated->gguf.notices))
        return false;
    return !loses_twice(&original->plan, &review->plan) ||
           plan_notice(&review->plan,
                       "the weights were quantised already, so the two errors add up; "
                       "the dense model would give a better result");
}

/* The result has no files of its own to tell who may read it. */
static bool restrict_access(struct source *result, const struct source *original)
{
    struct access access;
    if (!source_access(original, &access))
        return false;
    result->denied =
        ~(access.group == ANY_GROUP ? access.mode : mode_for_another_group(access.mode));
    return true;
}

bool translated_build(struct translated *translated, struct review *original,
                      struct translation how)
{
    struct review *review = &translated->review;
    struct destination to = original->to;
    struct layout_goal goal = {review_form(to.output), path_name(to.output), to.shard_size};
    *review = (struct review){original->setup, {to.output}};
    if (how.direction == TO_GGUF
            ? make_gguf(translated, original, how.type)
            : dense_lay_out(&review->plan, &review->layout, &original->plan, how.dtype, goal))
        return restrict_access(review->plan.source, original->plan.source) &&
               companions_init(&review->companions, "", false, review->plan.source);
    if (last_error()->code == EINVAL)
        error_blame(ERROR_REQUEST);
    return false;
}

void translated_free(struct translated *translated)
{
    review_free(&translated->review);
    gguf_base_free(&translated->gguf);
}
