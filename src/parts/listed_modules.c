#include "parts/listed_modules.h"

#include <ctype.h>

#include "arch/names.h"
#include "edit/metadata.h"
#include "quant/config.h"

struct rewriting {
    struct module_renaming renaming;
    struct json json;
    struct buf out;
    struct arena arena;
};

/* A list or an object that is being copied. */
struct container_copy {
    const char *key;      /* under which it stands */
    struct json_span gap; /* between two of its items */
    size_t written;
};

static bool rewrite_value(struct rewriting *rewriting, const char *key, bool is_in_settings);

static void add_between(struct buf *out, const char *from, const char *to)
{
    buf_add(out, from, (size_t)(to - from));
}

/* `tail` is what follows the name: nothing in a list, and the value in an object. */
static bool add_renamed(struct rewriting *rewriting, struct container_copy *copy,
                        struct json_span name, const struct buf *tail, bool is_in_settings)
{
    AUTO_VEC string_list names = {0};
    const char *old = name.at ? json_decode(name, &rewriting->arena) : "";
    struct module_renaming renaming = rewriting->renaming;
    if (!old)
        return false;
    if (!is_in_settings || !name.at) {
        if (!VEC_PUSH(&names, old))
            return false;
    } else if (!renaming.rename(renaming.context, old, &names, &rewriting->arena)) {
        struct error cause = *last_error();
        return cause.code == EINVAL &&
               FAIL(EINVAL, "%.80s has \"%.200s\", which %.500s", copy->key, old, cause.message);
    }
    VEC_EACH (new, &names) {
        if (copy->written++)
            buf_add(&rewriting->out, copy->gap.at, copy->gap.length);
        if (name.at && str_eq(*new, old))
            buf_add(&rewriting->out, name.at, name.length);
        else if (name.at)
            buf_json_stored(&rewriting->out, *new);
        buf_str(&rewriting->out, tail->data ? tail->data : "");
    }
    return true;
}

/* Reads the value at the cursor into `tail`, with what stands between `from` and it. */
static bool take_value(struct rewriting *rewriting, struct buf *tail, const char *from,
                       const char *key, bool is_in_settings)
{
    struct buf outer = rewriting->out;
    rewriting->out = *tail;
    json_peek(&rewriting->json);
    add_between(&rewriting->out, from, rewriting->json.at);
    bool ok = rewrite_value(rewriting, key, is_in_settings);
    *tail = rewriting->out;
    rewriting->out = outer;
    return ok && buf_ok(tail);
}

static bool rewrite_item(struct rewriting *rewriting, struct container_copy *copy,
                         struct json_span key, bool is_in_settings)
{
    AUTO_BUF struct buf tail = {0};
    struct json *json = &rewriting->json;
    if (!key.at && json_peek(json) == '"')
        return json_string(json, &key) && add_renamed(rewriting, copy, key, &tail, is_in_settings);
    const char *name = key.at ? json_decode(key, &rewriting->arena) : copy->key;
    return name &&
           take_value(rewriting, &tail, key.at ? key.at + key.length : json->at, name,
                      is_in_settings || quant_config_is_key(name)) &&
           add_renamed(rewriting, copy, key, &tail, is_in_settings);
}

static bool rewrite_value(struct rewriting *rewriting, const char *key, bool is_in_settings)
{
    struct json *json = &rewriting->json;
    struct json_span name = {0};
    char opening = json_peek(json);
    if (opening != '{' && opening != '[') {
        const char *start = json->at;
        bool ok = json_skip(json, NULL);
        add_between(&rewriting->out, start, json->at);
        return ok;
    }
    struct container_copy copy = {key};
    buf_char(&rewriting->out, opening);
    json_enter(json, opening);
    const char *done = json->at;
    while (opening == '{' ? json_member(json, &name) : json_element(json)) {
        const char *start = name.at ? name.at : json->at;
        copy.gap = (struct json_span){done, (size_t)(start - done)};
        /* What stands before the first item has no comma, and starts the list in any case. */
        if (!memchr(done, ',', copy.gap.length)) {
            add_between(&rewriting->out, done, start);
            copy.gap.at = arena_printf(&rewriting->arena, ",%.*s", (int)copy.gap.length++, done);
        }
        if (!copy.gap.at || !rewrite_item(rewriting, &copy, name, is_in_settings))
            return false;
        done = json->at;
    }
    add_between(&rewriting->out, done, json->at);
    return !json->failed;
}

static bool rewrite_text(struct buf *text, bool is_all_settings, struct module_renaming renaming)
{
    struct rewriting rewriting = {renaming, config_open(config_span(text))};
    json_peek(&rewriting.json);
    add_between(&rewriting.out, text->data, rewriting.json.at);
    bool ok = rewrite_value(&rewriting, "it", is_all_settings);
    buf_str(&rewriting.out, rewriting.json.at);
    ok = ok && json_finish(&rewriting.json) && buf_ok(&rewriting.out);
    buf_free(text);
    *text = rewriting.out;
    arena_free(&rewriting.arena);
    return ok;
}

static bool follow_in_file(struct edited_files *files, const char *path,
                           struct module_renaming renaming)
{
    AUTO_BUF struct buf text = {0};
    if (!files_read(files, path, &text))
        return false;
    if (!text.data || (rewrite_text(&text, quant_config_is_side_file(path_name(path)), renaming) &&
                       files_write(files, path, &text)))
        return true;
    error_prefix("%s", path);
    return FAIL_AS(ERROR_REQUEST);
}

static bool follow_in_entry(struct metadata *edits, const struct plan *plan, const char *prefix,
                            const char *name, struct module_renaming renaming, struct arena *arena)
{
    AUTO_BUF struct buf text = {0};
    const char *key = arena_printf(arena, "%s%s", prefix, name);
    const char *value = key ? metadata_get(&plan->metadata, key) : NULL;
    if (!value)
        return key;
    buf_str(&text, value + strlen(prefix));
    if (!buf_ok(&text) || !rewrite_text(&text, true, renaming)) {
        error_prefix("the metadata's %s", key);
        return FAIL_AS(ERROR_REQUEST);
    }
    value = arena_printf(arena, "%s%s", prefix, text.data);
    return value && metadata_set(edits, key, value);
}

bool listed_modules_follow(struct edited_files *files, const struct plan *plan, const char *prefix,
                           struct module_renaming renaming)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(metadata_free) struct metadata edits = {0};
    char path[PATH_MAX];
    bool are_saved;
    if (!files_are_saved(files, &are_saved))
        return false;
    for (size_t i = 0; are_saved && quant_config_file(i); i++)
        if (!path_format(path, "%s%s", prefix, quant_config_file(i)) ||
            !follow_in_file(files, path, renaming))
            return false;
    return follow_in_entry(&edits, plan, prefix, COMFY_METADATA_KEY, renaming, &arena) &&
           follow_in_entry(&edits, plan, prefix, SETTINGS_KEY, renaming, &arena) &&
           (!edits.pairs.count || metadata_stage(files, plan, &edits));
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static void look_at_next(struct listed_part *part)
{
    const char *at = part->next;
    size_t digits = strspn(at, "0123456789");
    const char *behind = at + digits;
    if (digits && digits < 10 &&
        (!*behind || strchr(".$", *behind) || starts_with(behind, "\\."))) {
        part->digits = digits;
        return;
    }
    if (starts_with(at, "[0-9]+") || starts_with(at, "[0-9]*"))
        return;
    /* A digit in a later part, as in *.fc1, is no number of this one. */
    part->is_some_numbers = strcspn(at, "0123456789") < strcspn(at, ".");
}

bool listed_part_find(struct listed_part *part, const char *entry, const char *word)
{
    for (const char *at = entry; *word && (at = strstr(at, word)); at++) {
        const char *dot = at + strlen(word);
        dot += *dot == '\\';
        if (*dot != '.' || (at > entry && is_in_word(at[-1])))
            continue;
        *part = (struct listed_part){at, dot + 1};
        look_at_next(part);
        return true;
    }
    return false;
}

/* A loader's names can have other prefixes than the file's, so only their words are compared. */
bool listed_part_of_stack(struct listed_part *part, const char *entry,
                          const struct layer_stack *stack)
{
    char word[PATH_MAX], start[PATH_MAX];
    const char *name = path_name(stack->name);
    if (!*name || !path_format(word, "%.*s", (int)strlen(name) - 1, name))
        return false;
    const char *dot = strrchr(word, '.');
    if (!listed_part_find(part, entry, dot ? dot + 1 : word) ||
        !path_format(start, "%.*s", (int)(part->next - entry), entry))
        return false;
    struct scope own = scope_of(start), its = scope_of(name);
    if (find_number(start) || sides_are_opposite(own.side, its.side) ||
        (strstr(start, "mtp") && !strstr(name, "mtp")))
        return false;
    if (own.tower > TOWER_TEXT || its.tower > TOWER_TEXT)
        return own.tower == its.tower || ends_with(name, start);
    return true;
}

bool listed_part_renumber(string_list *new, const char *entry, struct listed_part part,
                          uint64_t number, struct arena *arena)
{
    const char *text = arena_printf(arena, "%.*s%" PRIu64 "%s", (int)(part.next - entry), entry,
                                    number, part.next + part.digits);
    return text && VEC_PUSH(new, text);
}
