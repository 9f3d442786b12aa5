/* Finding an adapter's files, and working out each patch's rank and scale. */
#include "merge/adapter.h"

#include <math.h>

#include "arch/adapter_fields.h"
#include "arch/names.h"
#include "base/report.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "merge/lycoris.h"
#include "merge/parameters.h"
#include "merge/tokens.h"
#include "tensor/convert.h"

static const char *const usual_names[] = {
    "adapter_model.safetensors", "adapters.safetensors",     "pytorch_lora_weights.safetensors",
    "adapter_model.bin",         "pytorch_lora_weights.bin",
};

bool is_usual_adapter_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(usual_names); i++)
        if (str_eq(name, usual_names[i]))
            return true;
    return is_peft_file(name);
}

bool adapter_locate(PATH_OUT(file), const char *given)
{
    char folder[PATH_MAX];
    if (!hub_resolve(folder, given))
        return false;
    for (size_t i = 0; path_is_folder(folder) && i < COUNT_OF(usual_names); i++) {
        if (!path_real(folder, folder) || !path_join(file, folder, usual_names[i]))
            return false;
        if (path_exists(file))
            return true;
    }
    return locate_model(file, given);
}

PRINTF(2)
static bool doubt(struct adapter *adapter, const char *format, ...)
{
    if (adapter->doubt)
        return true;
    va_list args;
    va_start(args, format);
    adapter->doubt = arena_vprintf(&adapter->arena, format, args);
    va_end(args);
    return adapter->doubt;
}

static bool read_config(struct adapter *adapter)
{
    const struct source *source = adapter->source;
    struct dialect dialect = dialect_of(source);
    AUTO_BUF struct buf stored = {0};
    bool owns_config;
    if (!adapter_owns_config(source, &dialect, &owns_config) ||
        (owns_config && !adapter->config_text && !adapter_slurp_config(source, &stored)))
        return false;
    struct buf text = owns_config && adapter->config_text ? *adapter->config_text : stored;
    if (!adapter_settings_read(&adapter->config, &text, &source->model.metadata))
        return false;
    if (adapter->config.obstacle)
        return FAIL(ENOTSUP, "%s: %s", text.data ? ADAPTER_CONFIG_FILE : "in its metadata",
                    adapter->config.obstacle);
    if (text.data || adapter->config.settings.count)
        return true;
    if (is_peft_file(source->path) || dialect.is_mlx)
        return FAIL(ENOTSUP, "its scale is in " ADAPTER_CONFIG_FILE ", which is not beside it");
    return !dialect.has_peft_prefix || dialect.is_kohya ||
           doubt(adapter, "no " ADAPTER_CONFIG_FILE " lies beside it");
}

static bool check_metadata(struct adapter *adapter)
{
    VEC_EACH (entry, &adapter->source->model.metadata.pairs)
        if (!adapter_reads_entry(entry->key) && entry_may_scale(entry->key, entry->value))
            return doubt(adapter, "its metadata has \"%.100s\", which stfs does not read",
                         entry->key);
    return true;
}

bool patch_check_floats(const struct patch *patch)
{
    for (enum patch_part part = 0; part < PATCH_PARTS; part++) {
        const struct tensor *tensor = patch->parts[part];
        if (tensor && part != PART_ALPHA && !convert_is_castable(tensor->spec.dtype))
            return FAIL(EINVAL, "\"%s\" is %s, and holds no floating-point values", tensor->name,
                        tensor->spec.dtype->name);
    }
    return true;
}

uint64_t patch_inputs(const struct patch *patch)
{
    return patch->form ? patch->inputs : spec_count(&patch->parts[PART_DOWN]->spec) / patch->rank;
}

uint64_t patch_outputs(const struct patch *patch)
{
    return patch->form ? patch->outputs : spec_count(&patch->parts[PART_UP]->spec) / patch->rank;
}

static bool find_rank(struct patch *patch)
{
    if (patch->form != FORM_LORA)
        return lycoris_measure(patch);
    if (!patch->parts[PART_DOWN] || !patch->parts[PART_UP])
        return FAIL(EINVAL, "\"%s\" lacks the %s factor that belongs to it", patch->key,
                    patch->parts[PART_DOWN] ? "up" : "down");
    const struct spec *down = &patch->parts[PART_DOWN]->spec, *up = &patch->parts[PART_UP]->spec;
    bool is_mlx = patch->layout == FACTORS_MLX;
    bool fits = down->rank >= 2 && up->rank >= 2 && spec_count(down) && spec_count(up);
    if (fits) {
        patch->rank = down->shape[is_mlx];
        fits = patch->rank == up->shape[!is_mlx] && spec_count(up) == up->shape[0] * up->shape[1];
    }
    if (fits && (!is_mlx || down->rank == 2))
        return true;
    return FAIL(ENOTSUP,
                "the factors of \"%s\" are %s and %s, which make no plain product, as with a "
                "grouped convolution or with experts",
                patch->module, spec_label(down).text, spec_label(up).text);
}

/* Converters fold an alpha into the factors, or lose it, and keep kohya's record either way. */
static bool check_unstated(struct adapter *adapter, const struct patch *patch)
{
    const char *trained = metadata_get(&adapter->source->model.metadata, "ss_network_alpha");
    if (adapter->config.settings.count)
        return doubt(adapter, "its settings are for other layers than \"%s\"", patch->module);
    if (trained && is_digit(*trained) && strtod(trained, NULL) != (double)patch->rank)
        return doubt(adapter, "it was trained with an alpha of %.20s, but \"%s\" has none", trained,
                     patch->module);
    return true;
}

static bool find_scale(struct adapter *adapter, struct patch *patch)
{
    const struct lora_settings *settings = adapter_config_find(&adapter->config, patch->module);
    const struct tensor *own = patch->parts[PART_ALPHA];
    double alpha = NAN;
    bool is_mlx = patch->layout == FACTORS_MLX;
    if (patch->parameter && !patch_count_experts(settings, patch))
        return false;
    /* A LoKr of two full sides has no rank. LyCORIS then has no scale, but PEFT keeps its own. */
    double rank = (double)patch->rank;
    if (!patch->rank && (!settings || !settings->is_peft))
        return true;
    if (!patch->rank &&
        !((rank = settings_look_up(settings, &settings->ranks, patch->module, settings->rank)) > 0))
        return FAIL(ENOTSUP, "its config has no r, so its scale is unknown");
    if (is_mlx && (!settings || !settings->has_mlx_scale))
        return FAIL(ENOTSUP, ADAPTER_CONFIG_FILE " has no \"scale\" among its \"lora_parameters\"");
    if (!is_mlx && settings && !settings->is_peft && !settings->has_alpha)
        return FAIL(ENOTSUP, "its config has no lora_alpha, so its scale is unknown");
    if (!is_mlx && settings && settings->dora && !patch->parts[PART_MAGNITUDE])
        return FAIL(EINVAL, "it has use_dora, but no magnitudes for \"%s\"", patch->module);
    if (own) {
        struct tensor_reader reader = tensor_reader(own);
        if (!adapter_read_alpha(&reader, &alpha))
            return FAIL_IN("\"%s\"", own->name);
    }
    patch->scale =
        adapter_scale(settings, patch->parameter ? patch->name : patch->module, rank, alpha);
    if (!adapter_config_check_matching(&adapter->config))
        return false;
    patch->said_transposed = settings && settings->fan_in_fan_out;
    return settings || own || check_unstated(adapter, patch);
}

static bool scale_patches(struct adapter *adapter)
{
    AUTO_MAP struct map by_module = {0};
    for (size_t i = 0; i < adapter->patches.count; i++) {
        struct patch *patch = &adapter->patches.items[i];
        patch->scale = 1;
        if (patch->kind == PATCH_TOKENS && !tokens_read(adapter, patch))
            return false;
        if (patch->kind != PATCH_LOW_RANK)
            continue;
        if (!patch_absorb_cores(adapter, patch) || !find_rank(patch) || !find_scale(adapter, patch))
            return false;
        if (!map_add(&by_module, patch->module, i, NULL))
            return false;
    }
    VEC_EACH (patch, &adapter->patches) {
        if (!patch->takes_module_scale)
            continue;
        uint32_t factors = map_get(&by_module, patch->module);
        if (factors == NOT_FOUND)
            return FAIL(EINVAL, "\"%s\" lacks the factors that belong to it", patch->key);
        patch->scale = adapter->patches.items[factors].scale;
    }
    return true;
}

/* PEFT saves the head with the embedding even if they are tied, and such a base stores only one. */
static bool find_twin(struct adapter *adapter, enum patch_kind kind)
{
    struct patch *head = NULL;
    VEC_EACH (patch, &adapter->patches)
        if (patch->kind == kind && name_is(patch->name, IS_HEAD))
            head = patch;
    VEC_EACH (patch, &adapter->patches) {
        if (!head || patch == head || patch->kind != kind)
            continue;
        if (!tensors_are_equal(head->parts[PART_WHOLE], patch->parts[PART_WHOLE], &head->is_twin))
            return false;
        if (head->is_twin) {
            head->is_shared = patch->is_shared = true;
            break;
        }
    }
    return true;
}

bool adapter_read(struct adapter *adapter)
{
    if (source_is_gguf(adapter->source))
        return FAIL(
            ENOTSUP,
            "%s is GGUF, whose adapters stfs does not read; name the one that it was made from",
            adapter->source->path);
    if (!read_config(adapter) || !adapter_sort_tensors(adapter))
        return FAIL_IN("%s", adapter->source->path);
    if (!check_metadata(adapter) || !scale_patches(adapter) || !find_twin(adapter, PATCH_REPLACE) ||
        !find_twin(adapter, PATCH_TOKENS))
        return FAIL_IN("%s", adapter->source->path);
    return true;
}

bool adapter_check_scale(const struct adapter *adapter, bool has_weight)
{
    if (!adapter->doubt)
        return true;
    if (has_weight) {
        notice("%s: %s, so the --weight has to make up for that", adapter->source->path,
               adapter->doubt);
        return true;
    }
    error_set(ENOTSUP,
              "%s: %s, so its scale is unknown; give lora_alpha / r as the --weight, or --weight 1 "
              "if the factors are scaled already",
              adapter->source->path, adapter->doubt);
    return FAIL_AS(ERROR_REQUEST);
}

void adapter_free(struct adapter *adapter)
{
    VEC_EACH (view, &adapter->views)
        expr_unref(*view);
    free(adapter->views.items);
    source_unref(adapter->source);
    adapter_config_free(&adapter->config);
    free(adapter->patches.items);
    map_free(&adapter->by_name);
    arena_free(&adapter->arena);
}
