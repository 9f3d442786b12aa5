#include "base/text.h"
#include "vocab/internal.h"

bool vocab_read_settings(const struct vocab *vocab, const char *name, struct buf *text,
                         struct settings *settings)
{
    return vocab->files.read(vocab->files.context, name, text) &&
           (settings_read(settings, config_span(text)) || FAIL_IN("%s", name));
}

const char *vocab_string(struct vocab *vocab, struct json_span value)
{
    return value.at && *value.at == '"' ? json_decode(value, &vocab->arena) : NULL;
}

bool refuse_setting(const struct settings *settings, const char *key)
{
    AUTO_BUF struct buf value = {0};
    if (settings_get(settings, key).at)
        buf_json_compact(&value, settings_get(settings, key), true);
    return buf_ok(&value) && FAIL(EINVAL, "llama.cpp has no tokenizer with \"%.100s\": %.200s", key,
                                  value.length ? value.data : "null");
}

bool require_off(const struct settings *settings, const char *keys)
{
    VEC_EACH (setting, &settings->entries)
        if (has_word(keys, setting->key) && settings_has(settings, setting->key))
            return refuse_setting(settings, setting->key);
    return true;
}
