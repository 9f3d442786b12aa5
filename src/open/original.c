#include "open/original.h"

#include <unistd.h>

#include "base/report.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "format/locate/shard_set.h"
#include "format/repair.h"
#include "open/cut_off.h"
#include "open/damage.h"
#include "open/nearby.h"
#include "open/other_stages.h"
#include "swap/swap.h"

bool names_a_folder(const char *given)
{
    return path_is_folder(given) || is_hub_name(given);
}

struct source *open_source(const char *given, struct source_options options)
{
    char path[PATH_MAX];
    if (!locate_variant(path, given, options.variant))
        return NULL;
    locks_wait_for_commit(path);
    cut_off_recover_model(path, NULL);
    AUTO_SOURCE struct source *source = source_open_with(path, options);
    if (!source)
        return NULL;
    if (names_a_folder(given) && !note_other_models(source, options.variant))
        return NULL;
    return source_ref(source);
}

bool locate_given(PATH_OUT(model), const char *given, const char *variant, bool repairs)
{
    if ((repairs ? locate_model_to_repair : locate_variant)(model, given, variant))
        return true;
    error_classify(ERROR_SOURCE);
    return false;
}

bool name_model_by_existing_file(PATH_OUT(model))
{
    if (path_exists(model))
        return true;
    CLEANUP(listing_free) struct listing set = {0};
    if (!shard_set_find(model, &set))
        return false;
    return !set.names.count || path_sibling(model, model, set.names.items[0]);
}

void warn_of_idle_options(const struct source *source, struct source_options options)
{
    if (!source->container->has_views && (options.key || options.untie))
        notice("%s is no PyTorch checkpoint, so -o key and -o untie do nothing", source->path);
}

bool fail_as_existing_output(const char *output)
{
    return FAIL(EEXIST, "the output %s exists already; remove it, or choose another", output);
}

bool output_check_folder(const char *output)
{
    char folder[PATH_MAX];
    path_folder(folder, output);
    return access(folder, W_OK) == 0 || FAIL_ERRNO("cannot create %s", output);
}

static bool claim_output(struct original *original, const char *given)
{
    const char *output = original->output;
    if (!path_in_real_folder(original->output, given))
        return FAIL_IN("output=%s", given);
    original->setup.output = output;
    original->setup.output_state = OUTPUT_PENDING;
    if (!locks_take(&original->locks, output) || !output_check_unbound(original->setup, output))
        return false;
    return swap_can_create(output) ? output_check_folder(output) : fail_as_existing_output(output);
}

static bool read_original(struct original *original)
{
    const struct model_options *options = original->setup.options;
    struct source_options reading = options->source;
    reading.verify = true;
    reading.for_repair = options->repair;
    struct source *source = original->source = source_open_with(original->model, reading);
    if (!source)
        return false;
    source->folder_was_named = original->setup.folder_was_named;
    warn_of_idle_options(source, reading);
    if (source->folder_was_named && !note_other_models(source, reading.variant))
        return false;
    /* Staged edits refer to the dtypes as they were spelled, so only a conversion changes those. */
    if (options->repair && options->output &&
        !(repair_spell_dtypes(source) && repair_check_dtypes(source)))
        return false;
    struct damage_case use = {.repairs = options->repair, .is_copied = true};
    return damage_judge(source, options, use) && name_model_by_existing_file(original->model);
}

bool original_open(struct original *original, const char *given,
                   const struct model_options *options, const struct viewed_model *viewed)
{
    *original = (struct original){{options, original->model, names_a_folder(given), viewed}};
    if (!locate_given(original->model, given, options->source.variant, options->repair))
        return false;
    cut_off_recover_model(original->model, NULL);
    locks_wait_for_commit(original->model);
    if (options->output && !claim_output(original, options->output))
        return false;
    if (!read_original(original)) {
        error_classify(ERROR_SOURCE);
        return false;
    }
    other_stages_tell(original->source, NULL);
    warn_of_edits_nearby(original->setup);
    return true;
}

void original_free(struct original *original)
{
    source_unref(original->source);
    locks_release(&original->locks);
}
