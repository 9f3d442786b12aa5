/* Reading what journal.c writes. It applies effects, and knows none of the rules that made them. */
#include "base/text.h"
#include "draft/roles.h"
#include "expr/overlay.h"
#include "format/safetensors/entry.h"
#include "journal/formats.h"
#include "journal/numbered.h"
#include "journal/words.h"
#include "stage/staged_state.h"

struct reader {
    const struct resuming *resuming;
    struct numbered staged_files, expressions; /* each has a reference */
    struct expr *lost; /* only past damage: it stands for any expression that is not defined */
};

static struct expr *make_lost_bytes(struct journal *journal)
{
    struct staged_file *staged = staged_new(&journal->staged_files, 0, 0, 0);
    if (!staged)
        return NULL;
    staged->lost = true;
    staged->suspect = true;
    struct expr *bytes = overlay_of_staged(staged, NULL);
    staged_unref(staged);
    return bytes;
}

static void *begin(const struct resuming *resuming)
{
    struct reader *reader = mem_zeroed(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->resuming = resuming;
    if (!resuming->losses || (reader->lost = make_lost_bytes(resuming->journal)))
        return reader;
    free(reader);
    return NULL;
}

static void end(void *context)
{
    struct reader *reader = context;
    VEC_EACH (bytes, &reader->expressions.items)
        expr_unref(*bytes);
    VEC_EACH (staged, &reader->staged_files.items)
        staged_unref(*staged);
    expr_unref(reader->lost);
    numbered_free(&reader->expressions);
    numbered_free(&reader->staged_files);
    free(reader);
}

static bool read_state(struct reader *reader, struct record *record, bool same_boot)
{
    struct journal *journal = reader->resuming->journal;
    uint64_t id = record_next_number(record);
    struct staged_state state = staged_state_read(record);
    struct staged_file *staged = numbered_find(&reader->staged_files, id);
    if (!staged) {
        if (!(staged = staged_new(&journal->staged_files, id, state.size, state.limit)))
            return false;
        staged->journal.stamp = journal->stamp;
        if (!numbered_add(&reader->staged_files, id, staged)) {
            staged_unref(staged);
            return false;
        }
        journal->staged_files.last_id = max_u64(journal->staged_files.last_id, id);
    }
    return staged_replay(staged, state, record, same_boot);
}

static struct expr *find_bytes(const struct reader *reader, uint64_t number)
{
    struct expr *bytes = numbered_find(&reader->expressions, number);
    return bytes ? bytes : FAIL_NULL(EINVAL, "no expression has the number %" PRIu64, number);
}

static struct expr *restore_bytes(const struct reader *reader, struct record *record)
{
    const char *name = record_next_word(record);
    const struct expr_kind *kind = expr_kind_named(name);
    if (!kind)
        return FAIL_NULL(ENOTSUP, "this stfs does not know \"%s\"; use a newer one", name);
    struct stored_expr stored = {reader->resuming->draft->source, .words = record};
    stored.staged = numbered_find(&reader->staged_files, record_next_number(record));
    AUTO_VEC VEC(struct expr *) inputs = {0};
    for (uint64_t left = record_next_number(record); left; left--) {
        struct expr *input = find_bytes(reader, record_next_number(record));
        if (!input || !VEC_PUSH(&inputs, input))
            return NULL;
    }
    stored.inputs = inputs.items;
    stored.input_count = inputs.count;
    return kind->restore(&stored);
}

static bool read_bytes(struct reader *reader, struct record *record)
{
    struct journal *journal = reader->resuming->journal;
    uint64_t number = record_next_number(record);
    if (numbered_find(&reader->expressions, number))
        return true;
    struct expr *bytes = restore_bytes(reader, record);
    if (!bytes || !numbered_add(&reader->expressions, number, bytes)) {
        expr_unref(bytes);
        /* The files that it belongs to are named in the end, if any are left. */
        return reader->lost && last_error()->code == EINVAL;
    }
    bytes->number = number;
    bytes->journal_stamp = journal->stamp;
    journal->last_number = max_u64(journal->last_number, number);
    return true;
}

/* An empty word comes at the end of a record. */
static const char *next_word_if_any(struct record *record)
{
    return record_has_more(record) ? record_next_word(record) : "";
}

static const char *next_path(struct record *record)
{
    const char *path = record_next_word(record);
    record->malformed |= !is_storable_path(path);
    return path;
}

static bool is_never_a_true_name(const char *name)
{
    return false;
}

/* A face that is being read. Its texts lie in the record. */
struct face_words {
    struct face face;
    struct detail fields;
    struct entry entry;
};

static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

static bool read_text_field(struct detail *fields, const char *word)
{
    const struct {
        const char *key, **text;
    } texts[] = {{"name", &fields->true_name},
                 {"target", &fields->target},
                 {"key", &fields->key},
                 {"entry", &fields->entry},
                 {"note", &fields->note}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (value_of(word, texts[i].key))
            return (*texts[i].text = value_of(word, texts[i].key));
    return FAIL(ENOTSUP, "this stfs does not know \"%.40s\"; use a newer one", word);
}

static bool read_field(const struct reader *reader, struct face_words *words, const char *word,
                       struct arena *arena)
{
    const struct source *source = reader->resuming->draft->source;
    const char *value;
    uint64_t number;
    if ((value = value_of(word, "origin"))) {
        words->face.origin = map_get(&source->model.by_name, value);
        if (words->face.origin == NO_ORIGIN)
            return FAIL(EINVAL, "the source has no tensor \"%s\"", value);
    } else if ((value = value_of(word, "bytes")) && parse_u64(value, &number)) {
        struct expr *bytes = find_bytes(reader, number);
        return (words->face.bytes = bytes ? bytes : reader->lost);
    } else if ((value = value_of(word, "spec"))) {
        words->fields.spec = &words->entry.spec;
        return entry_read_file(&words->entry, value, strlen(value), is_never_a_true_name, arena);
    } else if ((value = value_of(word, "size")) && parse_u64(value, &number)) {
        words->fields.size = number;
    } else if (value_of(word, "basis")) {
        /* Versions of views end with their mount, so this one matches none. */
        words->fields.basis = 1;
    } else {
        return read_text_field(&words->fields, word);
    }
    return true;
}

/* Reads a "set" effect, and leaves the word that follows it in `*word`. */
static bool read_set(const struct reader *reader, struct record *record, struct change *change,
                     const char **word)
{
    const char *path = next_path(record);
    uint64_t kind = record_next_number(record), nature = record_next_number(record);
    struct face_words words = {{.kind = (uint8_t)kind, .nature = (uint8_t)nature}};
    words.face.origin = NO_ORIGIN;
    words.face.mode = record_next_number(record) & 07777;
    words.face.mtime = (int64_t)record_next_number(record);
    while (strchr(*word = next_word_if_any(record), '='))
        if (!read_field(reader, &words, *word, &change->arena))
            return false;
    record->malformed |= kind == FACE_NONE || kind >= FACE_KINDS || nature >= NATURES ||
                         !is_storable_face(&words.face, &words.fields);
    change_set_with(change, path, words.face, &words.fields, false);
    return true;
}

static bool read_effects(const struct reader *reader, struct record *record, struct change *change)
{
    for (const char *word = next_word_if_any(record); *word;) {
        if (str_eq(word, "set")) {
            if (!read_set(reader, record, change, &word))
                return false;
            continue;
        }
        if (str_eq(word, "remove")) {
            change_remove(change, next_path(record));
        } else if (str_eq(word, "move")) {
            const char *from = next_path(record);
            change_move(change, from, next_path(record));
        } else if (str_eq(word, "undo") || str_eq(word, "redo")) {
            change_mark(change, str_eq(word, "undo") ? EFFECT_UNDO : EFFECT_REDO);
        } else {
            return FAIL(ENOTSUP, "this stfs does not know \"%.40s\"; use a newer one", word);
        }
        word = next_word_if_any(record);
    }
    return !record->malformed && change_ok(change);
}

static void read_change_start(struct record *record, struct change *change)
{
    const char *word = record_next_word(record);
    while (change->kind < CHANGE_KINDS && !str_eq(word, change_kind_words[change->kind]))
        change->kind++;
    record->malformed |= change->kind == CHANGE_KINDS;
    if (change->kind != CHANGE_NEW_STEP)
        return;
    change->program = record_next_word(record);
    change->summary = record_next_word(record);
    if (!*change->summary)
        change->summary = NULL;
}

/* The history cannot be trusted past damage, and a file that was not there to be moved is lost. */
static bool apply_past_damage(const struct reader *reader, const struct change *change)
{
    struct draft *draft = reader->resuming->draft;
    struct face lost = {reader->lost, .origin = NO_ORIGIN, .mode = FILE_MODE, .kind = FACE_FILE};
    bool ok = true;
    draft_lock(draft);
    VEC_EACH (effect, &change->effects) {
        struct effect loss = {EFFECT_SET, effect->to, "", lost};
        bool is_lost = effect->type == EFFECT_MOVE && !draft_find(draft, effect->path);
        if (effect->type == EFFECT_MOVE || effect->type == EFFECT_SET)
            ok = ok && apply_effect(draft, is_lost ? &loss : effect, NULL, false);
    }
    draft_unlock(draft);
    return ok;
}

static bool read_change(const struct reader *reader, struct record *record)
{
    AUTO_CHANGE struct change change = {0};
    read_change_start(record, &change);
    if (!read_effects(reader, record, &change))
        return false;
    if (reader->lost)
        return apply_past_damage(reader, &change);
    return history_apply(reader->resuming->history, reader->resuming->draft, &change);
}

static enum record_outcome apply(void *context, struct record *record, bool same_boot)
{
    struct reader *reader = context;
    bool ok;
    if (str_eq(record->verb, "state"))
        ok = read_state(reader, record, same_boot);
    else if (str_eq(record->verb, "bytes"))
        ok = read_bytes(reader, record);
    else if (str_eq(record->verb, "change"))
        ok = read_change(reader, record);
    else if (str_eq(record->verb, "forget"))
        ok = reader->lost || history_forget_one(reader->resuming->history) ||
             FAIL(EINVAL, "no step to forget");
    else
        return RECORD_UNKNOWN;
    return ok ? RECORD_APPLIED : RECORD_FAILED;
}

static bool may_name_scratch(struct record *record, struct journal_head *head)
{
    struct change start = {0};
    if (!str_eq(record->verb, "change"))
        return false;
    read_change_start(record, &start);
    for (const char *word; *(word = next_word_if_any(record));) {
        if (!str_eq(word, "set") && !str_eq(word, "move") && !str_eq(word, "remove"))
            continue;
        const char *path = record_next_word(record);
        if (str_eq(word, "move"))
            path = record_next_word(record);
        else if (str_eq(word, "remove") || record_next_number(record) != FACE_FILE)
            continue;
        enum role role = path_role(path, (struct naming){head->tree});
        if (role == ROLE_SCRATCH || role == ROLE_VIEW_INPUT || role == ROLE_COMPANION)
            return true;
    }
    return record->malformed;
}

const struct format_reader format_2_reader = {begin, apply, NULL, end, may_name_scratch};
