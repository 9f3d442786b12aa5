#include "adapter/scale.h"

#include <math.h>

#include "format/companions/names.h"
#include "tensor/convert.h"

#define ADAPTER_CONFIG_LIMIT (16 * MIB)

struct dialect dialect_of(const struct source *source)
{
    struct dialect dialect = {0};
    VEC_EACH (tensor, &source->model.tensors)
        dialect_add(&dialect, tensor->name);
    return dialect;
}

bool is_peft_file(const char *path)
{
    return starts_with(path_name(path), "adapter_model.");
}

static bool lies_alone(const char *path, bool *is_alone)
{
    char folder[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    path_folder(folder, path);
    if (!io_list(folder, &listing))
        return false;
    *is_alone = true;
    VEC_EACH (name, &listing.names)
        if (names_readable_weights(*name) && !names_trainer_state(*name, false))
            *is_alone &= str_eq(*name, path_name(path));
    return true;
}

bool adapter_owns_config(const struct source *source, const struct dialect *dialect, bool *owns)
{
    char config[PATH_MAX];
    *owns = is_peft_file(source->path);
    if (*owns || metadata_get(&source->model.metadata, ADAPTER_CONFIG_KEY))
        return true;
    *owns = dialect->is_mlx || (dialect->has_factors && dialect->has_peft_prefix);
    if (*owns || dialect->is_kohya || !dialect_is_adapter(dialect))
        return true;
    if (!path_sibling(config, source->path, ADAPTER_CONFIG_FILE))
        return false;
    return !path_exists(config) || lies_alone(source->path, owns);
}

bool adapter_slurp_config(const struct source *source, struct buf *text)
{
    char path[PATH_MAX];
    if (!path_sibling(path, source->path, ADAPTER_CONFIG_FILE))
        return false;
    return !path_exists(path) || io_slurp(path, ADAPTER_CONFIG_LIMIT, text);
}

/* The length of the component in a key such as "unet.lora_alpha", or SIZE_MAX for any other key. */
static size_t alpha_component(const char *key)
{
    const char *dot = strrchr(key, '.');
    if (dot)
        return str_eq(dot, ".lora_alpha") ? (size_t)(dot - key) : SIZE_MAX;
    bool is_alpha =
        str_eq(key, "lora_alpha") || str_eq(key, "alpha") || str_eq(key, "network_alpha");
    return is_alpha ? 0 : SIZE_MAX;
}

bool adapter_reads_entry(const char *key)
{
    return str_eq(key, ADAPTER_CONFIG_KEY) || alpha_component(key) != SIZE_MAX;
}

static bool read_alpha_entry(struct adapter_config *config, const struct pair *entry)
{
    char *end;
    double alpha = strtod(entry->value, &end);
    if (end == entry->value || *end || !isfinite((float)alpha))
        return FAIL(EINVAL, "\"%s\" in its metadata should be a number", entry->key);
    const char *component = arena_copy(&config->arena, entry->key, alpha_component(entry->key));
    struct lora_settings *settings = component ? adapter_config_settings(config, component) : NULL;
    if (!settings)
        return false;
    if (!settings->has_alpha) {
        settings->alpha = alpha;
        settings->has_alpha = true;
    }
    if (settings->alpha == alpha || config->obstacle)
        return true;
    config->obstacle = arena_printf(
        &config->arena, "its alpha is %g, but \"%s\" in its metadata says %g; remove the wrong one",
        settings->alpha, entry->key, alpha);
    return config->obstacle;
}

bool adapter_settings_read(struct adapter_config *config, const struct buf *file,
                           const struct metadata *metadata)
{
    const char *embedded = file->data ? NULL : metadata_get(metadata, ADAPTER_CONFIG_KEY);
    if (file->data && !adapter_config_read(config, file->data, file->length))
        return FAIL_IN(ADAPTER_CONFIG_FILE);
    if (embedded && !adapter_config_read(config, embedded, strlen(embedded)))
        return FAIL_IN(ADAPTER_CONFIG_KEY);
    VEC_EACH (entry, &metadata->pairs)
        if (alpha_component(entry->key) != SIZE_MAX && !read_alpha_entry(config, entry))
            return false;
    return true;
}

bool adapter_read_alpha(const struct tensor_reader *tensor, double *alpha)
{
    char raw[sizeof(double)];
    const struct dtype *dtype = tensor->spec->dtype;
    if (spec_count(tensor->spec) != 1 || dtype->bits < 8 || dtype->kind == KIND_COMPLEX)
        return FAIL(EINVAL, "it should be a single number");
    if (!tensor->bytes.read(tensor->bytes.context, raw, dtype_width(dtype), 0))
        return false;
    decode_f64(dtype, raw, 1, alpha);
    return isfinite((float)*alpha) || FAIL(EINVAL, "it is not finite");
}

double adapter_scale(const struct lora_settings *settings, const char *module, double rank,
                     double alpha)
{
    if (settings && settings->has_mlx_scale)
        return settings->mlx_scale;
    if (isnan(alpha))
        alpha = settings ? settings_look_up(settings, &settings->alphas, module, settings->alpha)
                         : rank;
    return alpha / (settings && settings->rslora ? sqrt(rank) : rank);
}
