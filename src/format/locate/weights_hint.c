#include "format/locate/weights_hint.h"

#include "arch/config.h"
#include "format/index.h"
#include "format/safetensors/header.h"
#include "quant/settings.h"

static bool parse(struct weights_hint *hint, struct buf *text)
{
    AUTO_SETTINGS struct settings settings = {0};
    config_mask_nonfinite(text);
    if (!settings_read(&settings, (struct json_span){text->data, text->length}))
        return false;
    hint->is_for_diffusers =
        settings_has(&settings, "_class_name") && !settings_has(&settings, "model_type");
    struct json_span value = settings_get(&settings, WEIGHTS_KEY);
    if (!value.at || *value.at != '"')
        return true;
    const char *name = json_decode(value, &settings.arena);
    hint->offset = (size_t)(value.at - text->data);
    hint->length = value.length;
    while (name && starts_with(name, "./"))
        name += strlen("./");
    return name && path_copy(hint->name, name);
}

bool weights_hint_parse(struct weights_hint *hint, const struct buf *config)
{
    AUTO_BUF struct buf text = {0};
    *hint = (struct weights_hint){0};
    if (!config->length)
        return true;
    buf_add(&text, config->data, config->length);
    return buf_ok(&text) && (parse(hint, &text) || last_error()->code != ENOMEM);
}

bool weights_hint_can_name(const char *name)
{
    return ends_with(name, SAFETENSORS_SUFFIX) ||
           ends_with(name, SAFETENSORS_SUFFIX INDEX_SUFFIX) || str_eq(name, "adapter_model.bin");
}
