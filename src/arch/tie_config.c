#include "arch/tie_config.h"

#include "arch/config.h"
#include "arch/keys.h"
#include "arch/patterns.h"

/* Their decoders can stand alone, and then look like OPT, but have no lm_head. */
#define LONE_DECODERS "*Whisper* *TrOCR*"

static void read_level(struct tie_config *config, const struct settings *settings)
{
    config->is_encoder_decoder |= settings_is_literal(settings, "is_encoder_decoder", "true");
    if (config->says_tied || config->says_untied)
        return;
    config->says_tied = settings_is_literal(settings, TIE_KEY, "true");
    config->says_untied = settings_is_literal(settings, TIE_KEY, "false");
}

bool tie_config_read(struct tie_config *config, const struct buf *text)
{
    AUTO_SETTINGS struct settings top = {0};
    AUTO_SETTINGS struct settings language = {0};
    *config = (struct tie_config){0};
    if (!settings_read(&top, config_span(text)) ||
        !settings_read(&language, settings_object(&top, TEXT_KEY)))
        return last_error()->code == EINVAL;
    /* What the top says counts before what the language model's own config does. */
    read_level(config, &top);
    read_level(config, &language);
    config->has_scaled_head = settings_is_literal(&top, SCALED_HEAD_KEY, "true");
    struct json_span list = settings_get(&top, CLASSES_KEY);
    if (!list.at || *list.at != '[')
        return true;
    const char *classes = arena_copy(&top.arena, list.at, list.length);
    if (!classes)
        return false;
    config->names_class = true;
    config->has_head = class_has_head(classes);
    config->is_encoder_decoder |= matches_any(LONE_DECODERS, classes);
    return true;
}

static enum setting_fate untie(const void *context, struct setting_entry setting, bool is_top,
                               struct buf *value)
{
    (void)context;
    if (!str_eq(setting.key, TIE_KEY))
        return is_top && str_eq(setting.key, TEXT_KEY) ? SETTING_IS_ENTERED : SETTING_STAYS;
    buf_str(value, "false");
    return SETTING_CHANGES;
}

/* Many classes tie unless they are told not to, so an object that lacks the key gets it. */
bool tie_config_untie(struct buf *new, const struct buf *old)
{
    return config_edit(new, old,
                       (struct config_editor){untie, .addition = "\"" TIE_KEY "\": false"});
}
