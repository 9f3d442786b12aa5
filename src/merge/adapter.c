/* Finding an adapter's files, and working out each patch's rank and scale. */
#include "merge/adapter.h"

#include <math.h>

#include "base/report.h"
#include "format/folder.h"
#include "format/hub.h"
#include "tensor/convert.h"

#define CONFIG_FILE "adapter_config.json"
#define CONFIG_LIMIT (16 * MIB)

bool adapter_locate(PATH_OUT(file), const char *given)
{
    static const char *const usual_names[] = {
        "adapter_model.safetensors", "adapters.safetensors",     "pytorch_lora_weights.safetensors",
        "adapter_model.bin",         "pytorch_lora_weights.bin",
    };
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

static bool has_key(const struct source *source, bool (*is_wanted)(const char *key))
{
    VEC_EACH (tensor, &source->tensors)
        if (is_wanted(tensor->name))
            return true;
    return false;
}

/* A config that merely lies in the same folder as a file of kohya's is not that file's. */
static bool read_config(struct adapter *adapter)
{
    const struct source *source = adapter->source;
    const char *embedded = metadata_get(&source->metadata, "lora_adapter_metadata");
    if (embedded)
        return adapter_config_read(&adapter->config, embedded, strlen(embedded)) ||
               FAIL_IN("lora_adapter_metadata");
    bool needs_one = starts_with(path_name(source->path), "adapter_model.") ||
                     has_key(source, key_is_mlx_factor);
    char path[PATH_MAX];
    if (!needs_one && !has_key(source, key_has_peft_prefix))
        return true;
    if (!path_sibling(path, source->path, CONFIG_FILE))
        return false;
    if (!path_exists(path) && needs_one)
        return FAIL(ENOTSUP, "its scale is in " CONFIG_FILE ", which is not beside it");
    if (!path_exists(path)) {
        notice("no " CONFIG_FILE " lies beside %s, so its scale counts as 1; if it was trained "
               "with another, give lora_alpha / r as the --weight",
               source->path);
        return true;
    }
    AUTO_BUF struct buf text = {0};
    if (!io_slurp(path, CONFIG_LIMIT, &text) || !buf_ok(&text))
        return false;
    return adapter_config_read(&adapter->config, text.data, text.length) || FAIL_IN(CONFIG_FILE);
}

uint64_t patch_inputs(const struct patch *patch)
{
    return spec_count(&patch->parts[PART_DOWN]->spec) / patch->rank;
}

uint64_t patch_outputs(const struct patch *patch)
{
    return spec_count(&patch->parts[PART_UP]->spec) / patch->rank;
}

static bool find_rank(struct patch *patch)
{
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

static bool read_alpha(const struct source *source, const struct tensor *tensor, double *alpha)
{
    char raw[sizeof(double)];
    const struct dtype *dtype = tensor->spec.dtype;
    if (spec_count(&tensor->spec) != 1 || dtype->bits < 8 || dtype->kind == KIND_COMPLEX)
        return FAIL(EINVAL, "\"%s\" should be a single number", tensor->name);
    if (!source_read(source, tensor, raw, tensor->size, 0))
        return false;
    decode_f64(dtype, raw, 1, alpha);
    return isfinite((float)*alpha) || FAIL(EINVAL, "\"%s\" is not finite", tensor->name);
}

static bool find_scale(const struct adapter *adapter, struct patch *patch)
{
    const struct lora_settings *settings = adapter_config_find(&adapter->config, patch->module);
    double rank = (double)patch->rank, alpha = rank;
    if (patch->layout == FACTORS_MLX) {
        if (!settings || !settings->has_mlx_scale)
            return FAIL(ENOTSUP, CONFIG_FILE " has no \"scale\" among its \"lora_parameters\"");
        patch->scale = settings->mlx_scale;
        return true;
    }
    if (settings && !settings->is_peft && !settings->has_alpha)
        return FAIL(ENOTSUP, "its config has no lora_alpha, so its scale is unknown");
    if (settings && settings->dora && !patch->parts[PART_MAGNITUDE])
        return FAIL(EINVAL, "it has use_dora, but no magnitudes for \"%s\"", patch->module);
    if (settings)
        alpha = settings_alpha(settings, patch->module);
    if (patch->parts[PART_ALPHA] && !read_alpha(adapter->source, patch->parts[PART_ALPHA], &alpha))
        return false;
    patch->scale = alpha / (settings && settings->rslora ? sqrt(rank) : rank);
    patch->said_transposed = settings && settings->fan_in_fan_out;
    return true;
}

static bool scale_patches(struct adapter *adapter)
{
    AUTO_MAP struct map by_module = {0};
    for (size_t i = 0; i < adapter->patches.count; i++) {
        struct patch *patch = &adapter->patches.items[i];
        patch->scale = 1;
        if (patch->kind != PATCH_LOW_RANK)
            continue;
        if (!find_rank(patch) || !find_scale(adapter, patch))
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

static bool have_same_bytes(const struct source *source, const struct tensor *a,
                            const struct tensor *b, bool *same)
{
    AUTO_FREE char *buffer = mem_alloc(2 * MIB);
    if (!buffer)
        return false;
    *same = a != b && spec_same_dtype(&a->spec, &b->spec) && spec_same_shape(&a->spec, &b->spec);
    for (uint64_t at = 0; *same && at < a->size; at += MIB) {
        size_t part = bytes_within(a->size, at, MIB);
        if (!source_read(source, a, buffer, part, at) ||
            !source_read(source, b, buffer + MIB, part, at))
            return false;
        *same = memcmp(buffer, buffer + MIB, part) == 0;
    }
    return true;
}

/* PEFT saves the head with the embedding even if they are tied, and such a base stores only one. */
static bool find_twin(struct adapter *adapter)
{
    struct patch *head = NULL;
    VEC_EACH (patch, &adapter->patches)
        if (patch->kind == PATCH_REPLACE && ends_with(patch->name, "lm_head.weight"))
            head = patch;
    VEC_EACH (patch, &adapter->patches)
        if (head && !head->is_twin && patch->kind == PATCH_REPLACE &&
            !have_same_bytes(adapter->source, head->parts[PART_WHOLE], patch->parts[PART_WHOLE],
                             &head->is_twin))
            return false;
    return true;
}

bool adapter_read(struct adapter *adapter)
{
    if (!read_config(adapter) || !adapter_sort_tensors(adapter))
        return FAIL_IN("%s", adapter->source->path);
    if (!scale_patches(adapter) || !find_twin(adapter))
        return FAIL_IN("%s", adapter->source->path);
    return true;
}

void adapter_free(struct adapter *adapter)
{
    source_unref(adapter->source);
    adapter_config_free(&adapter->config);
    free(adapter->patches.items);
    map_free(&adapter->by_name);
    arena_free(&adapter->arena);
}
