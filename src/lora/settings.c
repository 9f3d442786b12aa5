/* What the output says of itself: PEFT's config, and the metadata. */
#include <ctype.h>

#include "arch/names.h"
#include "arch/patterns.h"
#include "lora/internal.h"

bool map_layers(const struct lora *lora, struct map *modules)
{
    VEC_EACH (layer, &lora->layers)
        if (!map_add(modules, layer->module, 0, NULL))
            return false;
    return true;
}

bool is_in_module(const struct map *modules, const char *name)
{
    char module[PATH_MAX];
    const char *dot = strrchr(name, '.');
    if (!dot || dot - name >= PATH_MAX)
        return false;
    *stpncpy(module, name, (size_t)(dot - name)) = '\0';
    return map_get(modules, module) != NOT_FOUND;
}

/* The module that PEFT should copy for a carried tensor. It stays NULL if there is none. */
static bool find_copied_module(const struct whole_tensor *carried, const struct map *layers,
                               struct arena *arena, const char **module)
{
    *module = NULL;
    if (carried->is_shared || !ends_with(carried->name, ".weight") ||
        is_in_module(layers, carried->name))
        return true;
    return (*module = arena_copy(arena, carried->name, strlen(carried->name) - strlen(".weight")));
}

bool map_copied_modules(const struct lora *lora, struct map *copied, struct arena *arena)
{
    AUTO_MAP struct map layers = {0};
    const char *module;
    if (!map_layers(lora, &layers))
        return false;
    VEC_EACH (carried, &lora->carried)
        if (!find_copied_module(carried, &layers, arena, &module) ||
            (module && !map_add(copied, module, 0, NULL)))
            return false;
    return true;
}

static void add_item(struct buf *out, const char *text)
{
    buf_str(out, out->length && strchr("[{", out->data[out->length - 1]) ? "\n    " : ",\n    ");
    buf_json_stored(out, text);
}

/* Each alpha is the layer's rank, since the factors are scaled already. */
static bool add_ranks(struct buf *out, const struct lora *lora, const char *key, size_t usual)
{
    buf_printf(out, "  \"%s\": {", key);
    VEC_EACH (layer, &lora->layers) {
        AUTO_BUF struct buf pattern = {0};
        if (layer->rank == usual)
            continue;
        buf_char(&pattern, '^');
        for (const char *at = layer->module; *at; at++)
            buf_printf(&pattern, "%s%c", ispunct((unsigned char)*at) && *at != '_' ? "\\" : "",
                       *at);
        if (!buf_ok(&pattern))
            return false;
        add_item(out, pattern.data);
        buf_printf(out, ": %zu", layer->rank);
    }
    buf_str(out, "},\n");
    return true;
}

static bool add_copied_modules(struct buf *out, const struct lora *lora)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_MAP struct map layers = {0};
    const char *module;
    /* An empty list says that whatever is carried overwrites the model's own. */
    if (!lora->carried.count)
        return true;
    if (!map_layers(lora, &layers))
        return false;
    buf_str(out, "  \"modules_to_save\": [");
    VEC_EACH (carried, &lora->carried) {
        if (!find_copied_module(carried, &layers, &arena, &module))
            return false;
        if (module)
            add_item(out, module);
    }
    buf_str(out, "],\n");
    return true;
}

static void copy_setting(struct buf *out, const struct settings *from, const char *key)
{
    struct json_span value = settings_get(from, key);
    if (!value.at)
        return;
    buf_printf(out, "  \"%s\": ", key);
    buf_json_compact(out, value, true);
    buf_str(out, ",\n");
}

/* These let PEFT's Auto classes find the base, and wrap it. */
static bool add_origin(struct buf *out, const struct lora *lora)
{
    const struct lora_input *first = lora->inputs.items;
    const struct source *source = first->adapter.source;
    CLEANUP(side_file_free) struct side_file config = {0};
    char folder[PATH_MAX];
    if (is_peft_file(source->path) && !side_file_read(&config, source, ADAPTER_CONFIG_FILE))
        return false;
    if (!first->is_model) {
        copy_setting(out, &config.settings, "base_model_name_or_path");
        copy_setting(out, &config.settings, "revision");
        copy_setting(out, &config.settings, "task_type");
        copy_setting(out, &config.settings, "auto_mapping");
        return true;
    }
    if (loader_is_causal(&first->loader)) {
        buf_str(out, "  \"task_type\": \"CAUSAL_LM\",\n");
    } else if (first->loader.type && first->loader.class_name) {
        buf_str(out, "  \"auto_mapping\": {\"base_model_class\": ");
        buf_json_stored(out, first->loader.class_name);
        buf_str(out, ", \"parent_library\": \"transformers\"},\n");
    }
    path_folder(folder, lora->base->path);
    buf_str(out, "  \"base_model_name_or_path\": ");
    buf_json_stored(out, lora->base_name ? lora->base_name : folder);
    buf_str(out, ",\n");
    return true;
}

/*
 * PEFT takes any module whose name ends so. It knows experts only by their last part, and the
 * prefix of a tower depends on the version of transformers.
 */
static const char *target_of(const char *module)
{
    const char *number = find_number(module);
    if (find_expert_number(module))
        return strrchr(module, '.') + 1;
    if (!number || number == module || !scope_of(module).tower || starts_with(module, "model."))
        return module;
    const char *dot = memrchr(module, '.', (size_t)(number - 1 - module));
    return dot ? dot + 1 : module;
}

static bool add_targets(struct buf *out, const struct lora *lora)
{
    AUTO_MAP struct map listed = {0};
    uint32_t known;
    buf_str(out, "  \"target_modules\": [");
    VEC_EACH (layer, &lora->layers) {
        if (!map_add(&listed, target_of(layer->module), 0, &known))
            return false;
        if (known == NOT_FOUND)
            add_item(out, target_of(layer->module));
    }
    buf_str(out, "]\n}\n");
    return buf_ok(out);
}

bool peft_write_config(const struct lora *lora, struct buf *out)
{
    size_t rank = 0;
    VEC_EACH (layer, &lora->layers)
        rank = max_u64(rank, layer->rank);
    /* No pattern reaches the experts, which PEFT fuses. */
    VEC_EACH (layer, &lora->layers)
        rank = find_expert_number(layer->module) ? layer->rank : rank;
    buf_printf(out,
               "{\n  \"peft_type\": \"LORA\",\n  \"r\": %zu,\n  \"lora_alpha\": %zu,\n"
               "  \"lora_dropout\": 0.0,\n  \"bias\": \"none\",\n  \"fan_in_fan_out\": %s,\n"
               "  \"inference_mode\": true,\n",
               rank, rank, lora->is_transposed ? "true" : "false");
    if (!add_origin(out, lora) || !add_ranks(out, lora, "rank_pattern", rank) ||
        !add_ranks(out, lora, "alpha_pattern", rank) || !add_copied_modules(out, lora))
        return false;
    return add_targets(out, lora);
}

bool keep_metadata(const struct lora *lora, struct metadata *metadata)
{
    const struct lora_input *first = lora->inputs.items;
    if (lora->inputs.count > 1 || first->is_model)
        return true;
    VEC_EACH (pair, &first->adapter.source->model.metadata.pairs)
        if (matches_any("ss_* modelspec.*", pair->key) &&
            !matches_any("ss_network_* modelspec.hash_*", pair->key) &&
            !metadata_put(metadata, *pair))
            return false;
    return true;
}
