#include "format/locate/weights_hint.h"

#include "arch/config.h"
#include "arch/keys.h"
#include "format/index.h"
#include "format/safetensors/header.h"

static bool parse(struct weights_hint *hint, const struct buf *text)
{
    AUTO_SETTINGS struct settings settings = {0};
    if (!settings_read(&settings, config_span(text)))
        return false;
    hint->is_for_diffusers =
        settings_has(&settings, DIFFUSERS_CLASS_KEY) && !settings_has(&settings, TYPE_KEY);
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
    *hint = (struct weights_hint){0};
    return !config->length || parse(hint, config) || last_error()->code != ENOMEM;
}

bool weights_hint_can_name(const char *name)
{
    return ends_with(name, SAFETENSORS_SUFFIX) ||
           ends_with(name, SAFETENSORS_SUFFIX INDEX_SUFFIX) || str_eq(name, "adapter_model.bin");
}
