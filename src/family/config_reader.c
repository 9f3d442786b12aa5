#include "family/config_reader.h"

#include <math.h>
#include <stdio.h>

#include "arch/patterns.h"
#include "model/typed.h"

void config_reader_free(struct config_reader *config)
{
    settings_free(&config->own);
    settings_free(&config->defaults);
    map_free(&config->taken);
}

bool config_fail(struct config_reader *config, const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (!config->failed)
        error_set(EINVAL, "%s", message);
    config->failed = true;
    return false;
}

struct json_span config_take(struct config_reader *config, const char *key)
{
    const struct settings *levels[] = {&config->own, &config->defaults};
    config->failed |= !map_add(&config->taken, key, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        uint32_t position = map_get(&levels[i]->by_key, key);
        if (position != NOT_FOUND)
            return levels[i]->entries.items[position].value;
    }
    return (struct json_span){0};
}

/* The grammar has been checked, and the text goes on behind the number. */
static bool parse_number(struct json_span value, double *number)
{
    char *end;
    *number = strtod(value.at, &end);
    return end == value.at + value.length && isfinite(*number);
}

double config_number(struct config_reader *config, const char *key, double otherwise)
{
    struct json_span value = config_take(config, key);
    double number;
    if (!value.at || *value.at == 'n')
        return otherwise;
    if (parse_number(value, &number))
        return number;
    config_fail(config, "\"%s\" should be a number", key);
    return otherwise;
}

bool config_switch(struct config_reader *config, const char *key, bool otherwise)
{
    struct json_span value = config_take(config, key);
    if (!value.at || *value.at == 'n')
        return otherwise;
    if (*value.at != 't' && *value.at != 'f')
        config_fail(config, "\"%s\" should be true or false", key);
    return *value.at == 't';
}

bool config_numbers(struct config_reader *config, const char *key, double *numbers, size_t count)
{
    struct json_span list = config_take(config, key), value;
    if (!list.at || *list.at == 'n')
        return false;
    struct json json = config_open(list);
    size_t found = 0;
    bool ok = *list.at == '[' && json_enter(&json, '[');
    while (ok && json_element(&json))
        ok = found < count && json_skip(&json, &value) && parse_number(value, &numbers[found++]);
    return (ok && found == count) ||
           config_fail(config, "\"%s\" should be a list of %zu numbers", key, count);
}

bool config_check_rest(const struct config_reader *config, const struct settings *settings,
                       const char *harmless)
{
    if (config->failed)
        return false;
    VEC_EACH (entry, &settings->entries)
        if (config_value_is_on(entry->value) && map_get(&config->taken, entry->key) == NOT_FOUND &&
            !matches_any(harmless, entry->key))
            return FAIL(EINVAL,
                        "it sets \"%.200s\", which stfs cannot put into GGUF; remove that if it "
                        "has no bearing on what the model computes",
                        entry->key);
    return true;
}

void config_put_key(struct buf *config, const char *key)
{
    buf_printf(config, "%s\n  \"%s\": ", config->length > 1 ? "," : "", key);
}

void config_put_count(struct buf *config, const char *key, uint64_t count)
{
    config_put_key(config, key);
    buf_u64(config, count);
}

void config_put_switch(struct buf *config, const char *key, bool is_on)
{
    config_put_key(config, key);
    buf_str(config, is_on ? "true" : "false");
}

void buf_config_real(struct buf *config, double value)
{
    size_t start = config->length;
    float narrow = (float)value;
    buf_value(config, VALUE_F32, &narrow, sizeof narrow);
    if (!config->failed && !strpbrk(config->data + start, ".e"))
        buf_str(config, ".0");
}
