#include "family/pooling.h"

#include "base/path.h"

static const struct {
    const char *setting, *name;
} modes[POOLINGS] = {
    [POOLING_MEAN] = {"pooling_mode_mean_tokens", "mean"},
    [POOLING_FIRST] = {"pooling_mode_cls_token", "cls"},
    [POOLING_LAST] = {"pooling_mode_lasttoken", "lasttoken"},
};

static bool read_modes(struct hparams *hp, const struct buf *text)
{
    AUTO_CONFIG_READER struct config_reader config = {0};
    size_t count = 0;
    if (!settings_read(&config.own, config_span(text)))
        return false;
    for (enum pooling mode = POOLING_MEAN; mode < POOLINGS; mode++) {
        if (config_switch(&config, modes[mode].setting, false) ||
            settings_is(&config.own, "pooling_mode", modes[mode].name)) {
            hp->pooling = mode;
            count++;
        }
    }
    if (!config_switch(&config, "include_prompt", true))
        return FAIL(EINVAL, "llama.cpp cannot leave the prompt out, as \"include_prompt\" asks");
    return config_finish(&config, "*embedding_dimension pooling_mode") &&
           (count == 1 || FAIL(EINVAL, "llama.cpp pools by the mean, the first token or the last"));
}

static const char *text_of(struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    return value.at && *value.at == '"' ? json_decode(value, &settings->arena) : "";
}

static bool read_module(struct hparams *hp, struct vocab_files files, struct json_span object)
{
    AUTO_SETTINGS struct settings module = {0};
    AUTO_BUF struct buf text = {0};
    char path[PATH_MAX];
    if (!settings_read(&module, object))
        return false;
    const char *type = text_of(&module, "type"), *folder = text_of(&module, "path");
    if (!type || !folder)
        return false;
    /* llama.cpp normalises unless it is told not to. */
    if (ends_with(type, ".Transformer") || ends_with(type, ".Normalize"))
        return true;
    if (!ends_with(type, ".Pooling") || !*folder || strchr(folder, '/') || *folder == '.')
        return FAIL(EINVAL, "llama.cpp cannot run the module %.200s in \"%.200s\"", type, folder);
    if (!path_join(path, folder, CONFIG_FILE) || !files.read(files.context, path, &text))
        return false;
    return text.data ? read_modes(hp, &text) || FAIL_IN("%s", path)
                     : FAIL(EINVAL, "%s is missing", path);
}

bool pooling_read(struct hparams *hp, struct vocab_files files)
{
    AUTO_BUF struct buf text = {0};
    if (!files.read(files.context, MODULES_FILE, &text))
        return false;
    if (!text.data)
        return true;
    struct json json = config_open(config_span(&text));
    struct json_span object;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &object);)
        if (!read_module(hp, files, object))
            return FAIL_IN(MODULES_FILE);
    return json_finish(&json) || FAIL_IN(MODULES_FILE);
}

void pooling_write(const struct hparams *hp, struct buf *modules, struct buf *config)
{
    buf_str(modules, "[\n  {\"idx\": 0, \"name\": \"0\", \"path\": \"\", \"type\": "
                     "\"sentence_transformers.models.Transformer\"},\n"
                     "  {\"idx\": 1, \"name\": \"1\", \"path\": \"1_Pooling\", \"type\": "
                     "\"sentence_transformers.models.Pooling\"}\n]\n");
    buf_char(config, '{');
    config_put_count(config, "word_embedding_dimension", hparam(hp, HP_WIDTH));
    for (enum pooling mode = POOLING_MEAN; mode < POOLINGS; mode++)
        config_put_switch(config, modes[mode].setting, hp->pooling == mode);
    buf_str(config, "\n}\n");
}
