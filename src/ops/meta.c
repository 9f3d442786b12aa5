#include <fnmatch.h>

#include "base/report.h"
#include "base/terminal.h"
#include "edit/metadata.h"
#include "format/gguf/key_types.h"
#include "listing/rows.h"
#include "model/typed.h"
#include "ops/edit.h"
#include "ops/text_file.h"

enum { ENTRIES, REMOVE };
/* A listing has one line for each key, and a vocabulary or a thumbnail would bury the others. */
enum { LONGEST_LISTED = 400 };

static bool only_reads(const struct request *request)
{
    VEC_EACH (entry, &request->arguments[ENTRIES])
        if (strchr(*entry, '='))
            return false;
    return !request->arguments[REMOVE].count;
}

/* Only the command can read the user's files, so it puts their text in the place of @FILE. */
static bool prepare_entry(struct request *request, const char **entry)
{
    AUTO_BUF struct buf whole = {0};
    const char *value = strchr(*entry, '=');
    if (!value)
        return REFUSE("\"%.200s\" has no value; print keys with one command, and set or remove "
                      "them with another",
                      *entry);
    if (value++ == *entry)
        return REFUSE("the key before = is empty");
    if (*value != '@')
        return utf8_valid(*entry) || REFUSE("metadata must be valid UTF-8");
    buf_add(&whole, *entry, (size_t)(value - *entry));
    if (value[1] == '@')
        buf_str(&whole, value + 1);
    else if (!buf_text_file(&whole, value + 1))
        return false;
    if (!buf_ok(&whole) || !(*entry = arena_strdup(&request->arena, whole.data)))
        return false;
    return utf8_valid(*entry) || REFUSE("metadata must be valid UTF-8");
}

static bool prepare(struct request *request)
{
    request->width = terminal_width(stdout);
    if (request->excepts.count && !request->arguments[REMOVE].count)
        return REFUSE("--except needs --remove");
    if (only_reads(request))
        return !(request->commit || request->dry_run) ||
               REFUSE("%s needs a KEY=VALUE or --remove", request->commit ? "--commit" : "-n");
    VEC_EACH (entry, &request->arguments[ENTRIES])
        if (!prepare_entry(request, entry))
            return false;
    return true;
}

/* A value keeps its lines and tabs, so that a template can be saved to a file. */
static void add_lines(struct buf *out, const char *text)
{
    AUTO_BUF struct buf piece = {0};
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, "\n\t");
        buf_truncate(&piece, 0);
        buf_add(&piece, at, length);
        buf_printable(out, piece.failed ? "" : piece.data);
        at += length;
        if (*at)
            buf_char(out, *at++);
    }
    out->failed |= piece.failed;
    if (!ends_with(text, "\n"))
        buf_char(out, '\n');
}

static size_t room_for_value(const struct request *request, const char *key, const char *value)
{
    enum { NOTE_OF_CUT = sizeof "... (1234567 bytes)", LEAST_SHOWN = 10 };
    size_t taken = strlen(key) + 1;
    if (!request->width || taken + strlen(value) <= request->width ||
        strlen(value) <= LEAST_SHOWN + NOTE_OF_CUT)
        return LONGEST_LISTED;
    taken += NOTE_OF_CUT;
    return request->width > taken + LEAST_SHOWN ? (size_t)request->width - taken : LEAST_SHOWN;
}

static void show_pair(const struct edit *edit, const struct pair *pair, bool is_listed)
{
    struct buf *out = edit->out;
    const char *value = pair->value + component_prefix_length(edit->plan.source, pair->key);
    if (edit->request->json) {
        json_put_key(out, pair->key);
        (pair->type == METADATA_TEXT ? buf_json_string : buf_shown_value)(out, value);
    } else if (is_listed) {
        buf_cut(out, pair->key, LONGEST_LISTED, buf_printable);
        buf_char(out, '=');
        buf_cut(out, value, room_for_value(edit->request, pair->key, value), buf_printable);
        buf_char(out, '\n');
    } else {
        add_lines(out, value);
    }
}

static bool show(struct edit *edit)
{
    const string_list *keys = &edit->request->arguments[ENTRIES];
    const struct metadata *metadata = &edit->plan.metadata;
    if (edit->request->json)
        json_begin_object(edit->out, "metadata");
    for (size_t i = 0; i < (keys->count ? keys->count : metadata->pairs.count); i++) {
        const struct pair *pair =
            keys->count ? metadata_find(metadata, keys->items[i]) : &metadata->pairs.items[i];
        if (!pair)
            return REFUSE("the metadata has no key \"%.200s\"", keys->items[i]);
        show_pair(edit, pair, !keys->count);
    }
    if (edit->request->json)
        json_end_object(edit->out);
    return true;
}

struct editing {
    struct edit *edit;
    struct metadata edits;
    string_list set, removed;
    struct arena arena;
};

static void editing_free(struct editing *editing)
{
    metadata_free(&editing->edits);
    free(editing->set.items);
    free(editing->removed.items);
    arena_free(&editing->arena);
}

static bool refuse_tie(const char *key)
{
    return REFUSE("\"%.200s\" is a tie, and so a name of a tensor; `stfs rm` removes it", key);
}

static bool matches(const char *pattern, const char *key)
{
    return str_eq(pattern, key) || fnmatch(pattern, key, 0) == 0;
}

static bool is_spared(const struct edit *edit, const char *key)
{
    VEC_EACH (pattern, &edit->request->excepts)
        if (matches(*pattern, key))
            return true;
    return false;
}

static bool check_exception(const struct plan *plan, const char *pattern)
{
    VEC_EACH (pair, &plan->metadata.pairs)
        if (matches(pattern, pair->key))
            return true;
    return REFUSE("no key matches --except \"%.200s\"", pattern);
}

/* A pattern passes over ties, since a model that lost one would lack a tensor. */
static bool remove_matches(struct editing *editing, const char *pattern)
{
    const struct plan *plan = &editing->edit->plan;
    const char *tie = NULL;
    bool has_matched = false;
    VEC_EACH (pair, &plan->metadata.pairs) {
        if (!matches(pattern, pair->key))
            continue;
        if (metadata_get(&plan->ties, pair->key)) {
            tie = pair->key;
            continue;
        }
        has_matched = true;
        if (is_spared(editing->edit, pair->key))
            continue;
        if (!metadata_find(&editing->edits, pair->key) &&
            !(metadata_set(&editing->edits, pair->key, NULL) &&
              VEC_PUSH(&editing->removed, pair->key)))
            return false;
    }
    if (!has_matched)
        return tie ? refuse_tie(tie) : REFUSE("no key matches --remove \"%.200s\"", pattern);
    if (tie)
        notice("ties stay, such as \"%.200s\"; `stfs rm` removes one", tie);
    return true;
}

/* A string is taken as it is typed, without quotes. So is whatever is no JSON. */
static bool read_as_json(struct pair *pair, struct arena *arena)
{
    struct json json = json_open(pair->value, strlen(pair->value));
    struct json_span value;
    json.takes_nonfinite = true;
    if (!json_skip(&json, &value) || !json_finish(&json) || strchr("\"nNI", *value.at) ||
        (*value.at == '{' && !gguf_names_type(value)))
        return true;
    return pair_of_json(pair, pair->key, value, arena);
}

/* A key keeps the type that it has, or had. */
static bool give_type(struct editing *editing, struct pair *pair)
{
    const struct plan *plan = &editing->edit->plan;
    const struct pair *stored = metadata_find(&plan->source->model.metadata, pair->key);
    const struct pair *staged = metadata_find(&plan->metadata, pair->key);
    const struct pair *old = staged ? staged : stored;
    if (!source_is_gguf(plan->source))
        return true;
    if (!gguf_holds_string(pair->key, old) && !read_as_json(pair, &editing->arena))
        return false;
    if (!gguf_give_type(pair, old, &editing->arena))
        return FAIL_AS(ERROR_REQUEST);
    pair->names_type = gguf_must_name_type(pair, stored);
    return true;
}

static bool set_entry(struct editing *editing, const char *entry)
{
    const struct plan *plan = &editing->edit->plan;
    size_t length = strcspn(entry, "=");
    struct pair pair = {arena_copy(&editing->arena, entry, length),
                        entry + length + (entry[length] == '=')};
    if (!pair.key)
        return false;
    if (!component_check_member(plan->source, pair.key))
        return FAIL_AS(ERROR_REQUEST);
    if (metadata_get(&plan->ties, pair.key))
        return refuse_tie(pair.key);
    if (metadata_get(&editing->edits, pair.key))
        return REFUSE("\"%.200s\" is given twice", pair.key);
    if (!give_type(editing, &pair))
        return false;
    int prefix = (int)component_prefix_length(plan->source, pair.key);
    pair.value = arena_printf(&editing->arena, "%.*s%s", prefix, pair.key, pair.value);
    return pair.value && metadata_put(&editing->edits, pair) && VEC_PUSH(&editing->set, pair.key);
}

static void add_result(const struct editing *editing)
{
    const struct request *request = editing->edit->request;
    struct buf *out = editing->edit->out;
    size_t count = editing->edits.pairs.count;
    if (request->json) {
        json_put_texts(out, "set", &editing->set);
        json_put_texts(out, "removed", &editing->removed);
        return;
    }
    buf_name_rows(out, (struct row_style){"removed"}, &editing->removed);
    buf_name_rows(out, (struct row_style){"set"}, &editing->set);
    buf_printf(out, "%s %zu key%s\n", request->dry_run ? "would edit" : "edited", count,
               plural(count));
}

static bool meta(struct edit *edit)
{
    const string_list *arguments = edit->request->arguments;
    CLEANUP(editing_free) struct editing editing = {edit};
    if (!metadata_check_sound(&edit->plan))
        return false;
    if (only_reads(edit->request))
        return show(edit);
    VEC_EACH (pattern, &edit->request->excepts)
        if (!check_exception(&edit->plan, *pattern))
            return false;
    VEC_EACH (pattern, &arguments[REMOVE])
        if (!remove_matches(&editing, *pattern))
            return false;
    VEC_EACH (entry, &arguments[ENTRIES])
        if (!set_entry(&editing, *entry))
            return false;
    if (!metadata_stage(&edit->files, &edit->plan, &editing.edits))
        return false;
    buf_choice(&edit->summary, &(struct choice){&editing.set});
    if (editing.removed.count)
        buf_str(&edit->summary, " --remove");
    buf_choice(&edit->summary, &(struct choice){&arguments[REMOVE]});
    if (!edit_apply(edit, editing.edits.pairs.count, "key"))
        return false;
    add_result(&editing);
    return true;
}

const struct command meta_command = {
    .name = "meta",
    .synopsis =
        "meta [-n] [--json] [--commit] TARGET [KEY | KEY=VALUE | KEY=@FILE]... [--remove GLOB]...",
    .summary = "Print the metadata or the values of some keys, or stage new ones.",
    .help = "KEY=@FILE takes the text of a file; write @@ for a value that starts with @.\n"
            "  --remove GLOB   remove the matching keys, but for ties; it can be repeated\n"
            "  --except GLOB   keep the matching keys all the same\n"
            "  -n, --dry-run   only say what would change\n" COMMIT_HELP "\nExamples:\n"
            "  stfs meta model.safetensors\n"
            "  stfs meta lora.safetensors modelspec.title=Ink --remove 'ss_*' --commit\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except",
    .parameters = {[ENTRIES] = {"KEY", .repeats = true}, [REMOVE] = {"--remove", .repeats = true}},
    .prepare = prepare,
    .only_reads = only_reads,
    .edit = meta,
    .is_idempotent = true,
};
