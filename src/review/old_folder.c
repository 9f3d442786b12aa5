#include "review/old_folder.h"

#include "draft/roles.h"
#include "format/companions/names.h"
#include "format/tamper.h"
#include "review/difference.h"
#include "review/rules.h"

static bool fits_source(struct review *review)
{
    uint64_t stamp;
    if (review->setup.output_state != OUTPUT_IS_FILE)
        return str_eq(review->companions.model, review->setup.model) &&
               source_check_in_place(review->plan.source);
    uint64_t noted = workspace_standing(review->ws)->old_folder_stamp;
    return noted && companions_stamp(&review->companions, &stamp) && stamp == noted;
}

bool old_folder_fits_plan(struct review *review)
{
    const struct plan *plan = &review->plan;
    struct tensor_difference difference = tensor_difference_of(plan);
    if (plan->files.count || difference.in_shapes || difference.in_names || difference.in_specs ||
        (plan->metadata_changed && source_looks_like_adapter(plan->source)))
        return false;
    return fits_source(review);
}

bool review_old_folder(struct review *review)
{
    bool has_settings = false;
    VEC_EACH (file, &review->carried)
        has_settings |= loaders_read(path_name(file->path));
    if (!has_settings || review->setup.output_state != OUTPUT_IS_FILE ||
        str_eq(review->companions.model, review->plan.source->path) || fits_source(review))
        return true;
    return plan_warn(&review->plan, WARNING_CONFIG, COMPANIONS_FOLDER,
                     "the model has been saved as one file, and these files are still those of "
                     "%s, which it may no longer fit; make them fit, copying back any edits that "
                     "went to a folder named FILE.unsaved, and then accept this",
                     review->companions.model);
}
