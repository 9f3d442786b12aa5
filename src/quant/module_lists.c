#include "quant/module_lists.h"

#include "arch/config.h"
#include "base/hash.h"
#include "quant/config.h"

enum { PARTS_LIMIT = 16, DEPTH_LIMIT = 6 };

enum list_kind { NO_LIST, IGNORES_WHOLE, IGNORES_PARTS, TARGETS, BY_NAME, BY_REGEX };

static const struct {
    const char *key;
    enum list_kind kind;
} list_keys[] = {
    {"ignore", IGNORES_WHOLE},
    {"modules_to_not_convert", IGNORES_PARTS},
    {"llm_int8_skip_modules", IGNORES_PARTS},
    {"exclude_modules", IGNORES_PARTS},
    {"ignored_layers", IGNORES_PARTS},
    {"targets", TARGETS},
    {"layers", BY_NAME},
    {"quantized_layers", BY_NAME},
    {"dynamic", BY_REGEX},
};

static enum list_kind list_kind_of(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(list_keys); i++)
        if (str_eq(key, list_keys[i].key))
            return list_keys[i].kind;
    return NO_LIST;
}

static void buf_glob_as_regex(struct buf *out, const char *glob)
{
    for (const char *at = glob; *at; at++) {
        if (*at == '*' || *at == '?')
            buf_str(out, *at == '*' ? ".*" : ".");
        else if (*at == '!' && at > glob && at[-1] == '[')
            buf_char(out, '^');
        else
            buf_printf(out, strchr(".){", *at) ? "\\%c" : "%c", *at);
    }
}

/* Every maker matches from the start of the path, and not up to its end. */
static bool add_pattern(struct module_lists *lists, const char *text, bool is_glob,
                        uint64_t settings)
{
    AUTO_BUF struct buf whole = {0};
    buf_str(&whole, "^(?:");
    (is_glob ? buf_glob_as_regex : buf_str)(&whole, text);
    buf_char(&whole, ')');
    if (!buf_ok(&whole) || (!lists->matcher && !(lists->matcher = matcher_new())))
        return false;
    const struct regex *regex = regex_compile(lists->matcher, whole.data, REGEX_PYTHON);
    lists->has_unknown |= !regex;
    return regex ? VEC_PUSH(&lists->patterns, (struct listed_module){settings, regex})
                 : last_error()->code != ENOMEM;
}

static bool add_entry(struct module_lists *lists, enum list_kind kind, const char *text,
                      uint64_t settings)
{
    if (starts_with(text, "re:") || (kind == BY_REGEX && *text && text[1] == ':'))
        return add_pattern(lists, strchr(text, ':') + 1, false, *text == '-' ? 0 : settings);
    bool is_regex = kind == BY_REGEX || starts_with(text, ".*") || strpbrk(text, "\\^$+(|");
    if (is_regex || strchr(text, '*'))
        return add_pattern(lists, text, !is_regex, settings);
    size_t length = strlen(text) - (ends_with(text, ".weight") ? strlen(".weight") : 0);
    const char *name = arena_copy(&lists->arena, text, length);
    struct map *map = kind == IGNORES_PARTS ? &lists->partial : &lists->whole;
    uint32_t earlier;
    if (!name || !map_add(map, name, lists->names.count, &earlier))
        return false;
    /* To be ignored overrules being a target. */
    if (earlier != NOT_FOUND && !settings)
        lists->names.items[earlier].settings = 0;
    return VEC_PUSH(&lists->names, (struct listed_module){settings});
}

static bool add_list(struct module_lists *lists, enum list_kind kind, struct json_span list,
                     uint64_t settings)
{
    struct json json = config_open(list);
    struct json_span item;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &item);) {
        if (*item.at != '"')
            continue;
        const char *text = json_decode(item, &lists->arena);
        if (!text || !add_entry(lists, kind, text, settings))
            return false;
    }
    return true;
}

/* Whatever the order of its keys. */
static bool add_own_settings(struct module_lists *lists, enum list_kind kind,
                             const struct setting_entry *module)
{
    AUTO_SETTINGS struct settings own = {0};
    uint64_t digest = 1;
    if (!settings_read(&own, module->value))
        return false;
    VEC_EACH (entry, &own.entries) {
        bool is_plain = *entry->value.at != '{' && *entry->value.at != '[';
        digest += hash_bytes(entry->value.at, is_plain ? entry->value.length : 0,
                             hash_string(entry->key, 0));
    }
    return add_entry(lists, kind, module->key, digest);
}

/* Where an object of the config stands. */
struct position {
    const char *key;
    bool is_in_settings;
    size_t depth;
};

static bool add_object(struct module_lists *lists, struct json_span object, struct position at)
{
    AUTO_SETTINGS struct settings settings = {0};
    enum list_kind own_kind = at.is_in_settings ? list_kind_of(at.key) : NO_LIST;
    if (!settings_read(&settings, object))
        return false;
    /* MLX lists modules among its other settings. */
    if (str_eq(at.key, "quantization") && settings_has(&settings, "bits"))
        own_kind = BY_NAME;
    VEC_EACH (entry, &settings.entries) {
        enum list_kind kind = at.is_in_settings ? list_kind_of(entry->key) : NO_LIST;
        struct position inner = {entry->key, at.is_in_settings || quant_config_is_key(entry->key),
                                 at.depth + 1};
        bool ok = true;
        if (*entry->value.at == '[' && kind && kind <= TARGETS)
            ok = add_list(lists, kind, entry->value, kind == TARGETS ? hash_string(at.key, 0) : 0);
        else if (*entry->value.at == '{' && own_kind >= BY_NAME)
            ok = add_own_settings(lists, own_kind, entry);
        else if (*entry->value.at == '{' && at.depth < DEPTH_LIMIT)
            ok = add_object(lists, entry->value, inner);
        if (!ok)
            return false;
    }
    return true;
}

bool module_lists_add(struct module_lists *lists, struct buf *text, bool is_own)
{
    if (!buf_ok(text))
        return false;
    return add_object(lists, config_span(text), (struct position){"", is_own}) ||
           last_error()->code == EINVAL;
}

bool has_own_marker(const struct named_spec *weight)
{
    for (const struct named_spec *scale = weight->scales; scale; scale = scale->next)
        if (scale->use == SCALE_TABLE)
            return true;
    return false;
}

uint64_t digest_without_numbers(const char *name)
{
    uint64_t digest = 1;
    while (*name) {
        size_t length = strcspn(name, "0123456789");
        digest = hash_bytes(name, length, digest);
        name += length + strspn(name + length, "0123456789");
    }
    return digest;
}

static void apply(struct treatment *treatment, const struct listed_module *entry)
{
    treatment->is_ignored |= !entry->settings;
    treatment->settings |= entry->settings;
}

static bool has_listed_run(const struct module_lists *lists, const char *module)
{
    char run[PATH_MAX];
    const char *start = module;
    for (size_t first = 0; start && first < PARTS_LIMIT; first++) {
        const char *end = start - 1;
        for (size_t last = first; last < PARTS_LIMIT && (last == first || *end); last++) {
            end = strchrnul(last == first ? start : end + 1, '.');
            if (path_format(run, "%.*s", (int)min_u64((size_t)(end - start), PATH_MAX), start) &&
                map_get(&lists->partial, run) != NOT_FOUND)
                return true;
        }
        start = strchr(start, '.');
        start = start ? start + 1 : NULL;
    }
    return false;
}

struct treatment module_lists_treat(const struct module_lists *lists, const char *module)
{
    struct treatment treatment = {lists->partial.count && has_listed_run(lists, module)};
    uint32_t named = map_get(&lists->whole, module);
    if (named != NOT_FOUND)
        apply(&treatment, &lists->names.items[named]);
    for (size_t i = 0; i < lists->patterns.count && matcher_ok(lists->matcher); i++)
        if (regex_search(lists->patterns.items[i].regex, module, NULL))
            apply(&treatment, &lists->patterns.items[i]);
    treatment.is_in_doubt = lists->has_unknown || !matcher_ok(lists->matcher);
    return treatment;
}

void module_lists_free(struct module_lists *lists)
{
    matcher_free(lists->matcher);
    free(lists->names.items);
    free(lists->patterns.items);
    map_free(&lists->whole);
    map_free(&lists->partial);
    arena_free(&lists->arena);
}
