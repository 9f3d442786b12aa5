#include "listing/differing_files.h"

#include "arch/tokenizer.h"
#include "base/io.h"
#include "base/path.h"
#include "base/report.h"
#include "base/text.h"
#include "format/companions/names.h"
#include "listing/rows.h"

enum { SIDES = 2, SHOWN_OF_A_FILE = 12, LONGEST_VALUE = 60, MOST_TOKENS = 1 << 22 };

/* These say who wrote the file, and where. */
#define WRITERS_KEYS "transformers_version _diffusers_version _name_or_path peft_version"

struct file_comparison {
    const char *name;
    bool as_dense;
    bool has_compared_tokens, tokens_differ;
    struct buf place; /* of the values at hand, such as text_config.layer_types[3] */
    size_t found;
    string_list lines[2]; /* the first few: of settings that both have, and of the others */
    struct arena arena;
};

static void file_comparison_free(struct file_comparison *file)
{
    buf_free(&file->place);
    free(file->lines[0].items);
    free(file->lines[1].items);
    arena_free(&file->arena);
}

static bool is_same_text(struct json_span a, struct json_span b)
{
    return a.length == b.length && (!a.length || memcmp(a.at, b.at, a.length) == 0);
}

static size_t count_entries(struct json_span list)
{
    struct json json = config_open(list);
    size_t count = 0;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, NULL);)
        count++;
    return count;
}

static void add_value(struct buf *out, struct json_span value)
{
    AUTO_BUF struct buf text = {0};
    if (!value.at) {
        buf_str(out, "(none)");
    } else if (*value.at == '[' && value.length > LONGEST_VALUE) {
        size_t count = count_entries(value);
        buf_printf(out, "%zu %s", count, count == 1 ? "entry" : "entries");
    } else {
        buf_json_compact(&text, value, true);
        buf_cut(out, buf_ok(&text) ? text.data : "", LONGEST_VALUE, buf_str);
    }
}

static bool note(struct file_comparison *file, struct json_span before, struct json_span after)
{
    AUTO_BUF struct buf values = {0};
    string_list *lines = &file->lines[!before.at || !after.at];
    file->found++;
    if (lines->count == SHOWN_OF_A_FILE)
        return true;
    add_value(&values, before);
    buf_str(&values, " -> ");
    add_value(&values, after);
    if (!buf_ok(&values) || !buf_ok(&file->place))
        return false;
    const char *line = arena_printf(&file->arena, "%.200s%s%s", file->place.data,
                                    file->place.length ? ": " : "", values.data);
    return line && VEC_PUSH(lines, line);
}

static void tell_of_settings(const struct file_comparison *file)
{
    size_t shown = 0;
    for (size_t i = 0; i < COUNT_OF(file->lines); i++)
        VEC_EACH (line, &file->lines[i])
            if (shown++ < SHOWN_OF_A_FILE)
                notice("%s: %s", file->name, *line);
    if (file->found > SHOWN_OF_A_FILE)
        notice("%s: and %zu more", file->name, file->found - SHOWN_OF_A_FILE);
}

/* A tokenizer's merge is "a b" or ["a", "b"], by the version that wrote it. */
static void add_words(struct buf *out, struct json_span value)
{
    struct json json = config_open(value);
    struct json_span word;
    if (*value.at == '"') {
        json_decode_bytes(value, out);
        return;
    }
    json_enter(&json, '[');
    for (size_t i = 0; json_element(&json) && json_string(&json, &word); i++) {
        buf_str(out, i ? " " : "");
        json_decode_bytes(word, out);
    }
}

static bool is_same_value(const struct file_comparison *file, struct json_span a,
                          struct json_span b)
{
    AUTO_BUF struct buf first = {0};
    AUTO_BUF struct buf second = {0};
    bool is_merge = file->place.length && starts_with(file->place.data, "model.merges[");
    if (!is_merge && (*a.at != '"' || *b.at != '"')) {
        char *end_a, *end_b;
        /* Every file ends in a NUL, and a number in it ends where its span does. */
        bool is_equal = strtod(a.at, &end_a) == strtod(b.at, &end_b);
        return is_equal && end_a > a.at && end_b > b.at;
    }
    add_words(&first, a);
    add_words(&second, b);
    return buf_ok(&first) && buf_ok(&second) &&
           is_same_text(config_span(&first), config_span(&second));
}

static bool compare_values(struct file_comparison *file, struct json_span before,
                           struct json_span after);

static bool is_passed_over(const struct file_comparison *file, const struct setting_entry *entry)
{
    if (has_word(WRITERS_KEYS, entry->key))
        return true;
    if (file->as_dense && has_word("quantization_config quantization", entry->key))
        return true;
    /* Besides their tokens, a list of them has scores or flags. */
    return file->has_compared_tokens && has_word("vocab added_tokens", entry->key) &&
           (file->tokens_differ || *entry->value.at == '{');
}

static bool compare_objects(struct file_comparison *file, struct json_span before,
                            struct json_span after)
{
    AUTO_SETTINGS struct settings first = {0};
    AUTO_SETTINGS struct settings second = {0};
    const struct settings *sides[SIDES] = {&first, &second};
    size_t length = file->place.length;
    if (!settings_read(&first, before) || !settings_read(&second, after))
        return false;
    for (size_t side = 0; side < SIDES; side++) {
        VEC_EACH (entry, &sides[side]->entries) {
            bool is_done = side && map_get(&first.by_key, entry->key) != NOT_FOUND;
            if (is_done || is_passed_over(file, entry))
                continue;
            buf_printf(&file->place, "%s%s", length ? "." : "", entry->key);
            if (!compare_values(file, settings_get(&first, entry->key),
                                settings_get(&second, entry->key)))
                return false;
            buf_truncate(&file->place, length);
        }
    }
    return true;
}

static bool compare_lists(struct file_comparison *file, struct json_span before,
                          struct json_span after)
{
    struct json first = config_open(before), second = config_open(after);
    size_t length = file->place.length;
    json_enter(&first, '[');
    json_enter(&second, '[');
    for (size_t i = 0; json_element(&first) && json_element(&second); i++) {
        buf_printf(&file->place, "[%zu]", i);
        if (!json_skip(&first, &before) || !json_skip(&second, &after) ||
            !compare_values(file, before, after))
            return false;
        buf_truncate(&file->place, length);
    }
    return true;
}

static bool compare_values(struct file_comparison *file, struct json_span before,
                           struct json_span after)
{
    if (is_same_text(before, after))
        return true;
    if (!before.at || !after.at)
        return note(file, before, after);
    if (*before.at == '{' && *after.at == '{')
        return compare_objects(file, before, after);
    if (*before.at == '[' && *after.at == '[' && count_entries(before) == count_entries(after))
        return compare_lists(file, before, after);
    return is_same_value(file, before, after) || note(file, before, after);
}

struct vocabulary {
    string_list by_id; /* NULL for an id that has no token */
    struct arena *arena;
};

static bool keep_token(void *context, struct token token)
{
    struct vocabulary *vocabulary = context;
    AUTO_BUF struct buf text = {0};
    if (token.id >= MOST_TOKENS)
        return FAIL(EINVAL, "a token has the id %" PRIu64, token.id);
    while (vocabulary->by_id.count <= token.id)
        if (!VEC_PUSH(&vocabulary->by_id, NULL))
            return false;
    if (token.text.at && token.is_json)
        json_decode_bytes(token.text, &text);
    else if (token.text.at)
        buf_add(&text, token.text.at, token.text.length);
    const char *kept = buf_ok(&text) ? arena_strdup(vocabulary->arena, text.data) : NULL;
    vocabulary->by_id.items[token.id] = kept;
    return kept;
}

static void tell_of_tokens(struct file_comparison *file, const string_list *a, const string_list *b)
{
    size_t differing = 0, first = 0;
    for (size_t id = 0; id < min_u64(a->count, b->count); id++)
        if (!str_eq(a->items[id] ? a->items[id] : "", b->items[id] ? b->items[id] : ""))
            first = differing++ ? first : id;
    if (a->count != b->count)
        notice("%s: %zu tokens -> %zu", file->name, a->count, b->count);
    if (differing)
        notice("%s: %zu id%s for another token, such as %zu: \"%.60s\" -> \"%.60s\"", file->name,
               differing, differing == 1 ? " stands" : "s stand", first,
               a->items[first] ? a->items[first] : "", b->items[first] ? b->items[first] : "");
    file->has_compared_tokens = true;
    file->tokens_differ = differing || a->count != b->count;
}

static bool compare_tokens(struct file_comparison *file, token_lister *list,
                           const struct buf *before, const struct buf *after)
{
    struct vocabulary first = {.arena = &file->arena}, second = first;
    bool ok = list(before, (struct token_visitor){keep_token, &first}) &&
              list(after, (struct token_visitor){keep_token, &second});
    if (ok)
        tell_of_tokens(file, &first.by_id, &second.by_id);
    free(first.by_id.items);
    free(second.by_id.items);
    return ok;
}

static const struct token_file *find_token_file(const char *name)
{
    for (const struct token_file *row = token_files; row->name; row++)
        if (str_eq(row->name, name))
            return row;
    return NULL;
}

static bool find_value(const struct buf *text, struct json_span *value)
{
    struct json json = config_open(config_span(text));
    return json_skip(&json, value) && json_finish(&json);
}

static bool compare_file(const struct compared_folder sides[SIDES], const char *name, bool as_dense)
{
    CLEANUP(file_comparison_free) struct file_comparison file = {name, as_dense};
    AUTO_BUF struct buf before = {0};
    AUTO_BUF struct buf after = {0};
    struct json_span old, new;
    char path[PATH_MAX];
    if (!path_join(path, sides[0].path, name) || !io_slurp(path, CONFIG_LIMIT, &before) ||
        !path_join(path, sides[1].path, name) || !io_slurp(path, CONFIG_LIMIT, &after))
        return false;
    if (is_same_text(config_span(&before), config_span(&after)))
        return true;
    const struct token_file *kind = find_token_file(path_name(name));
    bool has_tokens =
        kind && kind->list && (kind->role == TOKENS_WHOLE || kind->role == TOKENS_OPAQUE);
    if (has_tokens && !compare_tokens(&file, kind->list, &before, &after))
        return false;
    if (has_tokens && starts_with(kind->name, "vocab."))
        return true;
    if (!ends_with(name, ".json")) {
        if (!file.tokens_differ)
            notice("%s differs", name);
        return true;
    }
    if (!find_value(&before, &old) || !find_value(&after, &new) || !compare_values(&file, old, new))
        return false;
    tell_of_settings(&file);
    return true;
}

/* A pipeline has a folder for each component, and sentence-transformers one for each module. */
static bool list_files(struct listing *found, const char *top, const char *prefix)
{
    CLEANUP(listing_free) struct listing all = {0};
    char path[PATH_MAX];
    if (!path_join(path, top, prefix) || !io_list(path, &all))
        return false;
    bool is_pipeline = listing_has(&all, "model_index.json");
    VEC_EACH (name, &all.names) {
        bool is_compared = is_config_name(*name) || find_token_file(*name);
        bool is_entered = !*prefix && **name != '.' && (is_pipeline || names_module(*name)) &&
                          path_join(path, top, *name) && path_is_folder(path);
        if (!is_compared && !is_entered)
            continue;
        const char *below =
            arena_printf(&found->arena, "%s%s%s", prefix, *name, is_entered ? "/" : "");
        if (!below ||
            !(is_entered ? list_files(found, top, below) : VEC_PUSH(&found->names, below)))
            return false;
    }
    VEC_SORT(&found->names, compare_strings);
    return true;
}

static void tell_of_own_files(const char *given, const struct listing *own,
                              const struct listing *other)
{
    AUTO_BUF struct buf names = {0};
    VEC_EACH (name, &own->names)
        if (!listing_has(other, *name))
            buf_printf(&names, "%s%s", names.length ? ", " : "", *name);
    if (names.length && !names.failed)
        notice("only %s has %s", given, names.data);
}

void notice_differing_files(const struct compared_folder sides[SIDES], size_t first_asked,
                            bool as_dense)
{
    CLEANUP(listing_free) struct listing before = {0};
    CLEANUP(listing_free) struct listing after = {0};
    struct listing *listings[SIDES] = {&before, &after};
    for (size_t i = 0; i < SIDES; i++) {
        size_t side = (first_asked + i) % SIDES;
        if (!list_files(listings[side], sides[side].path, "") || !listings[side]->names.count)
            return;
    }
    VEC_EACH (name, &before.names)
        if (listing_has(&after, *name) && !compare_file(sides, *name, as_dense))
            notice("%s was not compared: %s", *name, last_error()->message);
    tell_of_own_files(sides[0].given, &before, &after);
    tell_of_own_files(sides[1].given, &after, &before);
}
