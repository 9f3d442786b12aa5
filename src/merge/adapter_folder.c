#include "merge/adapter_folder.h"

#include <fnmatch.h>

#include "adapter/scale.h"
#include "format/companions/names.h"
#include "merge/adapter_config.h"

/* Whether a file looks like weights, and is not known to repeat others or to serve training. */
static bool may_hold_trained_part(const char *name)
{
    bool is_weights = names_readable_weights(name) ||
                      fnmatch("*.@(npz|npy|pkl|h5|msgpack|pdparams)", name, FNM_EXTMATCH) == 0;
    if (!is_weights || *name == '.' || is_usual_adapter_name(name))
        return false;
    return !names_trainer_state(name, false) && !names_main_weights(name) &&
           !names_export(name, false) &&
           fnmatch("@(*_fsdp*|*_states.pt|sampler*|dl_state_dict*|recipe_state.pt)", name,
                   FNM_EXTMATCH) != 0;
}

/* Another adapter is another checkpoint, or the same in another dialect. */
static bool look_inside(const char *path, bool *is_harmless)
{
    AUTO_SOURCE struct source *source = source_open(path);
    if (!source) {
        /* LLaVA's trainer saves an empty dictionary if it trained nothing else. */
        *is_harmless = ends_with(last_error()->message, "it holds no tensors");
        return last_error()->code != ENOMEM;
    }
    struct dialect dialect = dialect_of(source);
    *is_harmless = !dialect.tensors || dialect_is_adapter(&dialect);
    return true;
}

bool adapter_find_trained_file(const struct adapter *adapter, PATH_OUT(path))
{
    char folder[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    path_folder(folder, adapter->source->path);
    if (is_usual_adapter_name(path_name(adapter->source->path)) && !io_list(folder, &listing))
        return FAIL_AS(ERROR_SOURCE);
    VEC_EACH (name, &listing.names) {
        bool is_harmless;
        if (!may_hold_trained_part(*name))
            continue;
        if (!path_join(path, folder, *name) || !look_inside(path, &is_harmless))
            return false;
        if (!is_harmless)
            return true;
    }
    *path = '\0';
    return true;
}

static bool warn_of_trained_files(struct merging *merging, const struct adapter *adapter)
{
    char path[PATH_MAX];
    if (!adapter_find_trained_file(adapter, path))
        return false;
    return !*path ||
           merging_warn(merging, EVERY_TENSOR, WARNING_ADAPTER,
                        "%s lies beside the adapter and may have been trained with it, but "
                        "is not merged; copy its tensors in and accept this, or move it "
                        "away and merge anew",
                        path);
}

static bool lies_beside_target(const struct merging *merging, const char *folder)
{
    char own[PATH_MAX], theirs[PATH_MAX];
    path_folder(own, merging->plan.source->path);
    return path_real(own, own) && path_real(theirs, folder) && str_eq(own, theirs);
}

bool adapter_survey_folder(struct merging *merging, const struct adapter *adapter)
{
    char folder[PATH_MAX];
    const char *name = path_name(adapter->source->path);
    path_folder(folder, adapter->source->path);
    /* A file of any other name has no folder of its own. */
    bool has_folder = is_usual_adapter_name(name) && !lies_beside_target(merging, folder);
    if (!config_follow_adapter(merging, adapter, has_folder ? folder : NULL))
        return false;
    if (has_folder)
        return warn_of_trained_files(merging, adapter) && adapter_take_tokenizer(merging, folder);
    /* transformers and PEFT load an adapter that they find beside the model. */
    return !is_peft_file(name) ||
           merging_warn(merging, EVERY_TENSOR, WARNING_ADAPTER, ADAPTER_BESIDE_MODEL);
}
