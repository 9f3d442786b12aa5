#include "review/adapter_settings.h"

#include "plan/files.h"

struct dialect dialect_of_plan(const struct plan *plan)
{
    struct dialect dialect = {0};
    VEC_EACH (tensor, &plan->tensors)
        dialect_add(&dialect, tensor->name);
    return dialect;
}

bool read_planned_adapter_config(const struct plan *plan, struct buf *text)
{
    const struct planned_file *edited = plan_find_file(plan, ADAPTER_CONFIG_FILE);
    if (!edited)
        return adapter_slurp_config(plan->source, text);
    return !edited->bytes || read_companion_text(edited->bytes, text);
}

static bool add_members(struct buf *out, const struct adapter_config *config, const char *prefix,
                        struct arena *arena)
{
    VEC_EACH (member, &config->members) {
        const char *key = arena_printf(arena, "%s%s", prefix, member->key);
        if (!key)
            return false;
        buf_str(out, out->length > 1 ? ", " : "");
        buf_json_stored(out, key);
        buf_str(out, ": ");
        buf_json_compact(out, member->value, true);
    }
    return true;
}

static const char *settings_text(struct plan *plan, const struct adapter_config *config)
{
    AUTO_BUF struct buf text = {0};
    const char *last = NULL;
    buf_char(&text, '{');
    for (const struct adapter_prefix *row = adapter_prefixes; row->of_tensors; row++) {
        const char *prefix = row->of_settings;
        if ((last && str_eq(last, prefix)) || !plan_has_tensors_of(plan, row->of_tensors))
            continue;
        if (!add_members(&text, config, prefix, &plan->arena))
            return NULL;
        last = prefix;
    }
    buf_char(&text, '}');
    return buf_ok(&text) ? arena_strdup(&plan->arena, text.data) : NULL;
}

static bool user_has_embedded(const struct plan *plan)
{
    const char *before = metadata_get(&plan->source->model.metadata, ADAPTER_CONFIG_KEY);
    const char *after = metadata_get(&plan->metadata, ADAPTER_CONFIG_KEY);
    return after && (!before || !str_eq(before, after));
}

bool embeds_adapter_config(const struct plan *plan, bool *embeds)
{
    struct dialect dialect = dialect_of(plan->source);
    if (!adapter_owns_config(plan->source, &dialect, embeds))
        return false;
    /* Loaders of kohya's names go by each layer's alpha alone. */
    *embeds = *embeds && !user_has_embedded(plan) && !dialect_of_plan(plan).is_kohya;
    return true;
}

bool embed_adapter_config(struct plan *plan)
{
    AUTO_BUF struct buf file = {0};
    CLEANUP(adapter_config_free) struct adapter_config config = {0};
    bool embeds;
    if (!embeds_adapter_config(plan, &embeds))
        return false;
    if (!embeds)
        return true;
    if (!read_planned_adapter_config(plan, &file) ||
        (file.data && !adapter_config_read(&config, file.data, file.length)))
        return last_error()->code != ENOMEM;
    if (!file.data)
        return true;
    const char *text = settings_text(plan, &config);
    /* accelerate refuses metadata without "format". */
    if (!text || (!plan->metadata.pairs.count && !metadata_set(&plan->metadata, "format", "pt")))
        return false;
    return metadata_set(&plan->metadata, ADAPTER_CONFIG_KEY, text);
}
