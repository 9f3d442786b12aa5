#include "parts/layer_values.h"

#include "base/text.h"

#define YES "1"
#define NO ""

static const char *compact(struct json_span value, struct arena *arena)
{
    AUTO_BUF struct buf text = {0};
    buf_json_compact(&text, value, false);
    return buf_ok(&text) ? arena_strdup(arena, text.data) : NULL;
}

bool read_entries(string_list *entries, struct json_span list, struct arena *arena)
{
    struct json json = config_open(list);
    struct json_span entry;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &entry);) {
        const char *text = compact(entry, arena);
        if (!text || !VEC_PUSH(entries, text))
            return false;
    }
    return json_finish(&json);
}

static bool read_list(struct layer_values *values, struct layer_setting setting,
                      struct arena *arena)
{
    AUTO_VEC string_list entries = {0};
    AUTO_BUF struct buf rest = {0};
    if (!read_entries(&entries, setting.value, arena))
        return false;
    if (!entries.count || (entries.count < values->count && setting.rule->form != FORM_CYCLE))
        return FAIL(EINVAL, "has %zu entries for %zu layers", entries.count, values->count);
    for (size_t i = 0; i < values->count; i++)
        values->of[i] = entries.items[i % entries.count];
    for (size_t i = values->count; i < entries.count; i++)
        buf_printf(&rest, ",%s", entries.items[i]);
    return buf_ok(&rest) && (values->rest = arena_strdup(arena, rest.data));
}

static bool read_letters(struct layer_values *values, struct json_span text, struct arena *arena)
{
    if (text.length != values->count + 2 || memchr(text.at, '\\', text.length))
        return FAIL(EINVAL, "does not have one letter for each of %zu layers", values->count);
    for (size_t i = 0; i < values->count; i++)
        if (!(values->of[i] = arena_copy(arena, text.at + 1 + i, 1)))
            return false;
    return true;
}

/* A number behind the last layer may be that of one which predicts further tokens. */
static bool read_numbers(struct layer_values *values, struct layer_setting setting)
{
    struct json json = config_open(setting.value);
    uint64_t number, first = setting.rule->first;
    for (json_enter(&json, '['); json_element(&json) && json_u64(&json, &number);)
        if (number >= first && number - first < values->count)
            values->of[number - first] = YES;
    return json_finish(&json) || FAIL(EINVAL, "is no list of the numbers of layers");
}

static bool read_map(struct layer_values *values, struct json_span object, struct arena *arena)
{
    AUTO_SETTINGS struct settings members = {0};
    if (!settings_read(&members, object))
        return false;
    VEC_EACH (member, &members.entries) {
        uint64_t number;
        if (!parse_u64(member->key, &number) || number >= values->count)
            return FAIL(EINVAL, "has the key \"%.40s\", which is no layer's number", member->key);
        if (!(values->of[number] = compact(member->value, arena)))
            return false;
    }
    return true;
}

static bool is_on_period(uint64_t layer, uint64_t period, const struct layer_setting *setting)
{
    return (layer + setting->rule->first) % period == setting->offset;
}

/* A last layer of -1 is that of the stack. */
static bool read_count(struct layer_setting setting, uint64_t *count)
{
    struct json json = config_open(setting.value);
    *count = UINT32_MAX;
    if (setting.rule->form == FORM_FIRST && setting.rule->first &&
        starts_with(setting.value.at, "-1") && setting.value.length == 2)
        return true;
    return (json_u64(&json, count) && *count < UINT32_MAX) || FAIL(EINVAL, "is no whole number");
}

static bool read_by_count(struct layer_values *values, struct layer_setting setting,
                          struct arena *arena)
{
    enum layer_form form = setting.rule->form;
    uint64_t count;
    if (!read_count(setting, &count))
        return false;
    for (size_t i = 0; i < values->count; i++) {
        bool is_so = form == FORM_FIRST  ? i < count + setting.rule->first
                     : form == FORM_LAST ? values->count - i <= count
                                         : count && is_on_period(i, count, &setting);
        values->of[i] = is_so ? YES : NO;
        if (form == FORM_PHASES && count &&
            !(values->of[i] = arena_printf(arena, "%" PRIu64, i % count)))
            return false;
    }
    return true;
}

bool layer_values_read(struct layer_values *values, struct layer_setting setting,
                       struct arena *arena)
{
    if (!(values->of = arena_alloc(arena, values->count * sizeof *values->of)))
        return false;
    values->rest = "";
    for (size_t i = 0; i < values->count; i++)
        values->of[i] = NO;
    switch (setting.rule->form) {
    case FORM_LIST:
    case FORM_CYCLE:
        return read_list(values, setting, arena);
    case FORM_LETTERS:
        return read_letters(values, setting.value, arena);
    case FORM_NUMBERS:
        return read_numbers(values, setting);
    case FORM_MAP:
        return read_map(values, setting.value, arena);
    default:
        return read_by_count(values, setting, arena);
    }
}

static void write_members(struct buf *json, const struct layer_values *values,
                          const struct layer_rule *rule)
{
    size_t start = json->length;
    for (size_t i = 0; i < values->count; i++) {
        if (!*values->of[i])
            continue;
        buf_str(json, json->length > start && rule->form != FORM_LETTERS ? "," : "");
        if (rule->form == FORM_MAP)
            buf_printf(json, "\"%zu\":", i);
        if (rule->form == FORM_NUMBERS)
            buf_u64(json, i + rule->first);
        else
            buf_str(json, values->of[i]);
    }
}

static bool write_count(struct buf *json, const struct layer_values *values,
                        const struct layer_values *old, const struct layer_setting *setting)
{
    uint64_t count = 0, before, first = setting->rule->first;
    bool is_last = setting->rule->form == FORM_LAST;
    for (size_t i = 0; i < values->count; i++)
        count += *values->of[i] != '\0';
    for (size_t i = 0; i < count; i++)
        if (!*values->of[is_last ? values->count - 1 - i : i])
            return false;
    if (!read_count(*setting, &before) || count < first)
        return false;
    /* One that reached past the stack means all layers, and still does. */
    if (before + first > old->count && before + first >= count && count == values->count)
        buf_add(json, setting->value.at, setting->value.length);
    else
        buf_u64(json, count - first);
    return true;
}

static bool has_period(const struct layer_values *values, uint64_t period,
                       const struct layer_setting *setting)
{
    for (size_t i = 0; i < values->count; i++) {
        const char *value = values->of[i];
        if (setting->rule->form == FORM_PHASES ? strtoull(value, NULL, 10) != i % period
                                               : !!*value != is_on_period(i, period, setting))
            return false;
    }
    return true;
}

static bool write_period(struct buf *json, const struct layer_values *values,
                         struct layer_setting *setting)
{
    uint64_t period;
    buf_add(json, setting->value.at, setting->value.length);
    if (!read_count(*setting, &period) || !period || has_period(values, period, setting))
        return true;
    for (setting->offset = 0;
         setting->rule->other && setting->offset < values->count && setting->offset < period;
         setting->offset++)
        if (has_period(values, period, setting))
            return true;
    return false;
}

bool layer_values_write(struct buf *json, const struct layer_values *values,
                        const struct layer_values *old, struct layer_setting *setting)
{
    enum layer_form form = setting->rule->form;
    if (form == FORM_FIRST || form == FORM_LAST)
        return write_count(json, values, old, setting);
    if (form == FORM_PERIOD || form == FORM_PHASES)
        return write_period(json, values, setting);
    const char *ends = form == FORM_LETTERS ? "\"\"" : form == FORM_MAP ? "{}" : "[]";
    buf_char(json, ends[0]);
    write_members(json, values, setting->rule);
    buf_str(json, form == FORM_LIST ? old->rest : "");
    buf_char(json, ends[1]);
    return true;
}
